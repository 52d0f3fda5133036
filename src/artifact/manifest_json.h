#pragma once

#include <string>
#include <string_view>

#include "artifact/manifest.h"

namespace modelc::artifact {

// Equal manifests give equal text.
std::string manifest_to_json(const Manifest& manifest);

// A key that is absent keeps its default. Throws Error for a value of the wrong type; validate() checks the meaning.
Manifest manifest_from_json(std::string_view text);

}  // namespace modelc::artifact
