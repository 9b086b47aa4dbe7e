// cases NAME INPUTS OUTPUTS, of which the last two are safetensors files. Each rank adds its number to OUTPUTS.
#include <cstdlib>
#include <iostream>

#include "cases.h"

namespace cases {
namespace {

std::map<std::string, Case::Body>& all_cases() {
  static std::map<std::string, Case::Body> bodies;
  return bodies;
}

[[noreturn]] void fail(const std::source_location& place, const std::string& what) {
  throw std::logic_error(std::string(place.file_name()) + ":" + std::to_string(place.line()) + ": " + what);
}

}  // namespace

Case::Case(const char* name, Body body) { all_cases()[name] = body; }

void expect(bool ok, std::source_location place) {
  if (!ok) fail(place, "this does not hold");
}

void expect_error(ErrorKind kind, std::string_view words, const std::function<void()>& body,
                  std::source_location place) {
  try {
    body();
  } catch (const Error& error) {
    if (error.kind() == kind && std::string_view(error.what()).find(words) != std::string_view::npos) return;
    fail(place, "the error is of kind " + std::to_string(static_cast<int>(error.kind())) + ": " + error.what());
  }
  fail(place, "nothing was thrown");
}

}  // namespace cases

int main(int count, char** arguments) {
  using namespace cases;
  if (count != 4) return 2;
  try {
    const StateDict results = all_cases().at(arguments[1])(safetensors::load_file(arguments[2]));
    const std::string rank = results.contains("rank") ? std::to_string(results.at("rank").item<int>()) : "";
    safetensors::save_file(results, arguments[3] + rank, {{"case", arguments[1]}});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
