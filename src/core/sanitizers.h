#pragma once

namespace rushlight {

/// A sanitizer must see each block begin and end where it really does, and must serve every library's `malloc`. So such
/// a build pools no memory, and loads no library with its own symbols first.
#ifdef RUSHLIGHT_SANITIZED
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

}  // namespace rushlight
