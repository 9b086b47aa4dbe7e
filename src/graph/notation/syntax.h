// Kernels in index notation, as trees. docs/kernels.md describes the language.
#pragma once

#include <string>
#include <vector>

#include "dispatch/op.h"

namespace rushlight::graph::notation {

/// A set of one statement's indices.
using IndexSet = uint32_t;
inline constexpr int64_t kMostIndices = 26;

constexpr IndexSet only(int64_t index) { return IndexSet{1} << static_cast<uint32_t>(index); }

/// A piece of the source. `position` counts bytes from its start.
struct Word {
  std::string text;
  size_t position = 0;
};

struct Expression {
  enum class Kind : uint8_t {
    Number,
    Name,         ///< becomes `Index`, or an `Element` without subscripts, when names are resolved
    Application,  ///< becomes `Element`, `Call` or `Cast` likewise
    Index,
    Element,  ///< of the variable `id`, at the subscripts `operands`
    Call,     ///< an operator or a function
    Cast,
  };

  Kind kind = Kind::Number;
  Word word;
  std::vector<Expression> operands;
  Scalar number = 0;
  const Op* op = nullptr;
  DType dtype = DType::Float32;
  int64_t id = -1;
  IndexSet indices = 0;  ///< those that its value depends on
};

enum class Reduction : uint8_t { None, Sum, Product, Max, Min };

/// `where index in begin:end`
struct RangeClause {
  Word index;
  Expression begin;
  Expression end;
  int64_t id = -1;
};

struct Statement {
  /// An `Element` whose subscripts are the first indices, in order.
  Expression target;
  Reduction reduction = Reduction::None;
  bool starts_afresh = false;  ///< the `!`
  Expression value;
  std::vector<RangeClause> ranges;
  std::vector<Expression> witnesses;  ///< `where exists x(i)`
  std::vector<Word> indices;

  int64_t rank() const { return std::ssize(target.operands); }
};

/// A tensor, or a scalar if it has the rank 0.
struct Variable {
  Word name;
  int64_t rank = -1;  ///< -1 until its first use
  std::optional<DType> dtype;
  /// As a parameter declares them: numbers, or `Element`s that name variables.
  std::vector<Expression> sizes;
};

struct Definition {
  /// Parses the source and resolves its names. Raises a ValueError that points at the first fault.
  explicit Definition(std::string text);

  /// For the end of a message: the line of the source that holds `position`, and a caret under it.
  std::string excerpt(size_t position) const;
  template <ErrorKind Kind = ErrorKind::Runtime, class... Pieces>
  [[noreturn]] void fail_at(size_t position, const Pieces&... pieces) const {
    fail<Kind>(pieces..., excerpt(position));
  }

  std::string source;
  std::string name = "kernel";
  std::vector<Variable> variables;
  Dims parameters;  ///< among the variables
  Dims outputs;
  std::vector<Statement> statements;
};

/// What precedes the braces in the form `def name(float(B, I) x) -> (out) { ... }`.
struct Header {
  std::vector<Variable> parameters;
  std::vector<Word> outputs;
};

/// Fills in the name and the statements.
std::optional<Header> parse(Definition& definition);
/// Fills in the rest, and finds what each name in the statements means.
void resolve_names(Definition& definition, const std::optional<Header>& header);

/// Both C's names and PyTorch's.
std::optional<DType> dtype_named(std::string_view name);

}  // namespace rushlight::graph::notation
