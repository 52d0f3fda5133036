// What a GPU's driver must do for the executor of gpu_executor.h. A GPU with flat addresses, pinned host memory and
// recorded chains of kernels needs nothing else from the runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "artifact/manifest.h"
#include "runtime/frame.h"

namespace modelc::runtime::gpu {

using Address = uint64_t;  // on the device
using Handle = void*;

// Every kernel takes `arguments` and then a stamp: the address at which it writes the time in nanoseconds when its
// inputs were ready, or 0.
struct KernelCall {
  Handle function = nullptr;
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  bool may_start_early = false;  // it waits for the call before it by itself
  std::vector<Address> arguments{};
  std::vector<artifact::MappedMatrix> matrices{};  // those arguments that it takes as maps
};

// One device, one queue of work that runs in order, and all that was allocated through them. The methods need a Scope,
// and an Error from one says what the driver refused.
class Session {
 public:
  // Makes the device current on this thread, and then restores what was.
  class Scope {
   public:
    explicit Scope(const Session& session) : session_(session) { session.enter(); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { session_.leave(); }

   private:
    const Session& session_;
  };

  // Host memory that kernels can reach.
  struct Mapped {
    std::span<std::byte> host;
    Address address = 0;
  };

  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  virtual ~Session() = default;

  // An Error gives the bytes wanted and the bytes free.
  virtual Address allocate(int64_t bytes) = 0;
  virtual void free(Address address) = 0;             // ignores 0
  virtual Mapped allocate_mapped(int64_t bytes) = 0;  // zeroed, and aligned at least as by malloc

  // Lets kernels read the caller's memory in place. Gives nothing if the driver cannot.
  virtual std::optional<Address> pin(std::span<const std::byte> memory) = 0;
  virtual void unpin(std::span<const std::byte> memory) = 0;
  // For a frame that is said to be on the GPU. Refuses the call unless kernels can read all of it.
  virtual Address address_of(const Frame& frame) const = 0;

  // As Executor::is_on_device(). Such an array's address is its pointer.
  virtual bool is_on_device(std::span<const std::byte> array) const = 0;
  // As Executor::cuda_stream().
  virtual Handle stream() const { return nullptr; }

  // A call, without its arguments, for each of `launches`, from the stage's code section.
  virtual std::vector<KernelCall> load(const artifact::Stage& stage, std::span<const std::byte> code,
                                       std::span<const artifact::Launch> launches) = 0;
  // Records calls to be replayed as one. Each call's stamp is the next 8 bytes from `stamps`, unless that is 0.
  virtual Handle record(std::span<const KernelCall> calls, Address stamps) = 0;

  // These put work on the queue.
  virtual void start_replay(Handle recording) const = 0;
  virtual void start_call(const KernelCall& call) const = 0;
  virtual void start_clearing(Address start, int64_t bytes) const = 0;
  virtual void start_copy_to_device(Address to, std::span<const std::byte> from) const = 0;
  virtual void start_copy_to_host(std::span<std::byte> to, Address from) const = 0;
  virtual void start_copy_on_device(Address to, Address from, size_t bytes) const = 0;

  // These return when the queue is idle.
  virtual void synchronize() const = 0;
  void copy_to_device(Address to, std::span<const std::byte> from) const {
    if (!from.empty()) start_copy_to_device(to, from);
    synchronize();
  }
  void copy_to_host(std::span<std::byte> to, Address from) const {
    if (!to.empty()) start_copy_to_host(to, from);
    synchronize();
  }

 private:
  virtual void enter() const = 0;
  virtual void leave() const noexcept = 0;
};

}  // namespace modelc::runtime::gpu
