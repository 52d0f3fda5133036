// Attention and rotary position embeddings.
#include <cmath>

#include "onnx/operators.h"
#include "onnx/ops/formulas.h"

namespace modelc::onnx {
namespace {

// Input `index` as [batch, heads, sequence, width]. One of rank 3 has its heads side by side on its last axis.
Expr input_by_heads(Call& call, size_t index, std::string_view heads_attribute) {
  const Expr x = call.input(index, call.input(0).rank() == 3 ? 3 : 4);
  if (x.rank() == 4) {
    const int64_t heads = call.integer(heads_attribute, 0);
    if (heads != 0 && heads != x.dim(1)) fail("{} is {} for {}", heads_attribute, heads, to_string(x.type()));
    return x;
  }
  const int64_t heads = call.integer(heads_attribute);
  if (heads < 1 || x.dim(2) % heads != 0) fail("{} is {} for {}", heads_attribute, heads, to_string(x.type()));
  return x.split_axis(2, {heads, x.dim(2) / heads}).move_axis(2, 1);
}

Expr in_first_inputs_layout(Call& call, Expr by_heads) {
  return call.input(0).rank() == 3 ? by_heads.move_axis(1, 2).merge_axes(2, 2) : by_heads;
}

// Which keys each query may see by position alone, after `past` cached keys.
Expr visible_by_position(Call& call, Expr scores, int64_t past) {
  const Expr key = positions(scores, 3);
  Expr query = positions(scores, 2) + static_cast<double>(past);
  Expr visible = call.emitter().scalar(DType::Bool, 1);
  if (call.has_input(6)) {
    if (call.has_input(4)) fail("nonpad_kv_seqlen cannot be combined with past_key");
    const Expr lengths = call.input(6).reshape({scores.dim(0), 1, 1, 1});
    visible = key < lengths;
    query = query + lengths - static_cast<double>(scores.dim(2));
  }
  if (call.flag("is_causal")) visible = visible & (key <= query);
  const int64_t left = call.integer("left_window_size", -1);
  const int64_t right = call.integer("right_window_size", -1);
  if (left < -1 || right < -1) fail("a window size is below -1");
  if (left >= 0) visible = visible & (query - key <= static_cast<double>(left));
  if (right >= 0) visible = visible & (key - query <= static_cast<double>(right));
  return visible;
}

// What is added to the scores: minus infinity where a key is hidden.
Expr attention_bias(Call& call, Expr scores, int64_t past) {
  const Expr hidden = scores.scalar(-kInfinity);
  Expr bias = scores.scalar(0);
  if (const std::optional<Expr> mask = call.optional_input(3)) {
    bias = mask->dtype() == DType::Bool ? where(*mask, bias, hidden) : mask->cast(scores.dtype());
    // From opset 24 a short mask hides the remaining keys, even one of extent 1.
    const bool broadcasts = bias.rank() == 0 || (call.opset() < 24 && bias.dim(-1) == 1);
    if (!broadcasts && bias.dim(-1) < scores.dim(3)) {
      bias = bias.pad_axis(bias.axis(-1), 0, scores.dim(3) - bias.dim(-1), -kInfinity);
    }
    if (broadcast_shapes(scores.shape(), bias.shape()) != scores.shape()) {
      fail("its mask {} does not fit scores of shape {}", to_string(mask->type()), to_string(scores.shape()));
    }
  }
  return where(visible_by_position(call, scores, past), bias, hidden);
}

void lower_attention(Call& call) {
  const Expr q = input_by_heads(call, 0, "q_num_heads");
  Expr k = input_by_heads(call, 1, "kv_num_heads");
  Expr v = input_by_heads(call, 2, "kv_num_heads");
  const int64_t past = call.has_input(4) ? call.input(4, 4).dim(2) : 0;
  if (call.has_input(4) || call.has_input(5)) {
    k = concat({call.input(4), k}, 2);
    v = concat({call.input(5), v}, 2);
  }
  call.output(1, k);
  call.output(2, v);
  if (k.dim(1) == 0 || q.dim(1) % k.dim(1) != 0 || v.dim(1) != k.dim(1)) {
    fail("{} query heads cannot share {} key and {} value heads", q.dim(1), k.dim(1), v.dim(1));
  }
  const int64_t sharing = q.dim(1) / k.dim(1);

  const double scale = call.has("scale") ? call.real("scale") : 1 / std::sqrt(static_cast<double>(q.dim(3)));
  const Expr raw = matmul(q, k.repeat_each(1, sharing).swap_last_axes()) * scale;
  const double cap = call.real("softcap", 0);
  const Expr capped = cap > 0 ? tanh(raw / cap) * cap : raw;
  const Expr bias = attention_bias(call, capped, past);
  const Expr biased = bias.uniform() == 0 ? capped : capped + bias;
  const bool in_double = call.dtype("softmax_precision", DType::F32) == DType::F64;
  const Expr softmax = biased.cast(in_double ? DType::F64 : q.dtype()).softmax(3).cast(q.dtype());
  // A query that sees no key gives zeros.
  const Expr most = bias.rank() == 0 ? bias : bias.reduce(ir::Combine::Max, {bias.axis(-1)});
  const Expr weights = where(equal(most, -kInfinity), softmax.scalar(0), softmax);
  call.output(0, in_first_inputs_layout(call, matmul(weights, v.repeat_each(1, sharing).cast(q.dtype()))));

  const std::vector<Expr> stages{raw, capped, biased, weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) fail("qk_matmul_output_mode is {}", stage);
  call.output(3, stages[stage]);
}

void lower_rotary_embedding(Call& call) {
  const Expr x = input_by_heads(call, 0, "num_heads");
  int64_t rotated = call.integer("rotary_embedding_dim", 0);
  if (rotated == 0) rotated = x.dim(3);
  if (rotated < 0 || rotated > x.dim(3) || rotated % 2 != 0)
    fail("it cannot rotate {} of {} values", rotated, x.dim(3));
  const int64_t half = rotated / 2;
  const auto table = [&](size_t index) {
    const Expr cache = call.input(index, call.has_input(3) ? 2 : 3);
    const Expr rows = call.has_input(3) ? cache.gather(0, resolve_indices(call.input(3, 2), cache.dim(0))) : cache;
    if (rows.dim(2) != half) fail("input {} has {} angles, but must have {}", index, rows.dim(2), half);
    return rows.broadcast({x.dim(0), x.dim(2), half}).unsqueeze(1);
  };
  const Expr cosine = table(1);
  const Expr sine = table(2);

  const bool interleaved = call.flag("interleaved");
  const Expr real = x.slice(3, 0, half, interleaved ? 2 : 1);
  const Expr imaginary = interleaved ? x.slice(3, 1, half, 2) : x.slice(3, half, half);
  const std::vector<Expr> turned{cosine * real - sine * imaginary, sine * real + cosine * imaginary};
  const Expr front = interleaved ? stack(turned, 4).merge_axes(3, 2) : concat(turned, 3);
  call.output(in_first_inputs_layout(call, concat({front, x.slice(3, rotated, x.dim(3) - rotated)}, 3)));
}

}  // namespace

Family attention_operators() {
  return {
      {"Attention", 23, lower_attention},
      {"RotaryEmbedding", 23, lower_rotary_embedding},
  };
}

}  // namespace modelc::onnx
