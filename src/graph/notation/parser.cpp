#include <algorithm>
#include <charconv>

#include "graph/notation/syntax.h"
#include "ops/arithmetic.h"
#include "ops/exponential.h"
#include "ops/logic.h"

namespace rushlight::graph::notation {
namespace {

using Kind = Expression::Kind;

// Trees are walked by recursion, so their depth must be bounded.
constexpr int64_t kDeepest = 400;

// Longer ones first.
constexpr auto kSymbols = std::to_array<std::string_view>(
    {"+=!", "*=!", "->", "+=", "*=", "==", "!=", "<=", ">=", "&&", "||", "**", "//", "(", ")",
     "{",   "}",   ",",  ";",  ":",  "?",  "=",  "<",  ">",  "+",  "-",  "*",  "/",  "%", "!"});

struct Infix {
  std::string_view symbol;
  int precedence;
  const Op* op;
};

constexpr int kOrdering = 4;
const auto kInfixes = std::to_array<Infix>({
    {"||", 1, &ops::logical_or},
    {"&&", 2, &ops::logical_and},
    {"==", 3, &ops::eq},
    {"!=", 3, &ops::ne},
    {"<", kOrdering, &ops::lt},
    {"<=", kOrdering, &ops::le},
    {">", kOrdering, &ops::gt},
    {">=", kOrdering, &ops::ge},
    {"+", 5, &ops::add},
    {"-", 5, &ops::sub},
    {"*", 6, &ops::mul},
    {"/", 6, &ops::div},
    {"//", 6, &ops::floor_divide},
    {"%", 6, &ops::remainder},
});

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

class Parser {
 public:
  explicit Parser(Definition& definition) : definition_(definition), source_(definition.source) { advance(); }

  std::optional<Header> parse_all() {
    std::optional<Header> header;
    if (accept("def")) header = parse_header();
    const std::string_view closing = header ? "}" : "";
    do {
      definition_.statements.push_back(parse_statement());
      accept(";");
    } while (!at(closing) && !at(""));
    if (header) expect("}");
    if (!at("")) fail_expecting("the end of the kernel");
    return header;
  }

 private:
  template <class... Pieces>
  [[noreturn]] void refuse(size_t position, const Pieces&... pieces) const {
    definition_.fail_at<ErrorKind::Value>(position, pieces...);
  }
  [[noreturn]] void fail_expecting(std::string_view what) const {
    refuse(word_.position, "expected ", what, ", but found ",
           at("") ? std::string("the end") : text("'", word_.text, "'"));
  }

  char peek(size_t position) const { return position < source_.size() ? source_[position] : '\0'; }

  size_t end_of_word(size_t start) const {
    const bool is_number = is_digit(peek(start)) || (peek(start) == '.' && is_digit(peek(start + 1)));
    if (is_number || is_letter(peek(start))) {
      const auto continues = [&](size_t i) {
        const bool is_exponent_sign = (peek(i) == '-' || peek(i) == '+') && (peek(i - 1) == 'e' || peek(i - 1) == 'E');
        return is_letter(peek(i)) || is_digit(peek(i)) || (is_number && (peek(i) == '.' || is_exponent_sign));
      };
      size_t end = start + 1;
      while (continues(end)) ++end;
      return end;
    }
    for (const std::string_view symbol : kSymbols) {
      if (source_.substr(start).starts_with(symbol)) return start + symbol.size();
    }
    refuse(start, "this character has no meaning here");
  }

  /// Returns the word that it leaves behind. The word at the end is empty.
  Word advance() {
    const size_t last_end = word_.position + word_.text.size();
    size_t start = source_.find_first_not_of(" \t\r\n", last_end);
    while (peek(start) == '#') start = source_.find_first_not_of(" \t\r\n", source_.find('\n', start));
    if (start == std::string_view::npos) return std::exchange(word_, {"", last_end});
    return std::exchange(word_, {std::string(source_.substr(start, end_of_word(start) - start)), start});
  }

  bool at(std::string_view word) const { return word_.text == word; }
  bool at_name() const { return !at("") && is_letter(word_.text[0]) && !at("where") && !at("def"); }
  bool accept(std::string_view word) {
    const bool found = at(word);
    if (found) advance();
    return found;
  }
  void expect(std::string_view word) {
    if (!accept(word)) fail_expecting(text("'", word, "'"));
  }
  Word expect_name(std::string_view what) {
    if (!at_name()) fail_expecting(what);
    return advance();
  }

  /// Reads up to and including the closing parenthesis.
  template <class Item>
  void parse_list(const Item& parse_item) {
    if (accept(")")) return;
    do {
      parse_item();
    } while (accept(","));
    if (!accept(")")) fail_expecting("',' or ')'");
  }

  Variable parse_parameter() {
    Variable parameter{.name = expect_name("a parameter")};
    if (at(",") || at(")")) return parameter;
    parameter.dtype = dtype_named(parameter.name.text);
    if (!parameter.dtype) refuse(parameter.name.position, "there is no type named '", parameter.name.text, "'");
    if (accept("(")) parse_list([&] { parameter.sizes.push_back(parse_expression()); });
    parameter.rank = std::ssize(parameter.sizes);
    parameter.name = expect_name("the parameter's name");
    return parameter;
  }

  Header parse_header() {
    Header header;
    definition_.name = expect_name("the kernel's name").text;
    expect("(");
    parse_list([&] { header.parameters.push_back(parse_parameter()); });
    expect("->");
    expect("(");
    if (at(")")) fail_expecting("an output");
    parse_list([&] { header.outputs.push_back(expect_name("an output")); });
    expect("{");
    return header;
  }

  void parse_assignment(Statement& statement) {
    if (at("max") || at("min")) {
      statement.reduction = advance().text == "max" ? Reduction::Max : Reduction::Min;
      const size_t position = word_.position;
      expect("=");
      statement.starts_afresh = word_.position == position + 1 && accept("!");
    } else if (word_.text.starts_with("+=") || word_.text.starts_with("*=")) {
      statement.reduction = word_.text[0] == '+' ? Reduction::Sum : Reduction::Product;
      statement.starts_afresh = advance().text.ends_with('!');
    } else if (!accept("=")) {
      fail_expecting("one of =, +=, *=, max= and min=");
    }
  }

  void parse_clause(Statement& statement) {
    if (accept("exists")) {
      statement.witnesses.push_back(parse_primary());
      return;
    }
    RangeClause& range = statement.ranges.emplace_back();
    range.index = expect_name("an index");
    expect("in");
    range.begin = parse_expression();
    expect(":");
    range.end = parse_expression();
  }

  Statement parse_statement() {
    Statement statement;
    statement.target = {.kind = Kind::Element, .word = expect_name("a statement")};
    if (accept("(")) parse_list([&] { statement.target.operands.push_back(parse_expression()); });
    parse_assignment(statement);
    statement.value = parse_expression();
    if (!accept("where")) return statement;
    do {
      parse_clause(statement);
    } while (accept(","));
    return statement;
  }

  void deepen() {
    if (++depth_ > kDeepest) refuse(word_.position, "the expression is too deep. Split it into statements.");
  }

  template <class... Operands>
  static Expression call_of(const Op& op, Word word, Operands... operands) {
    Expression call{.kind = Kind::Call, .word = std::move(word), .op = &op};
    (call.operands.push_back(std::move(operands)), ...);
    return call;
  }

  Expression parse_expression() {
    const int64_t outer_depth = depth_;
    deepen();
    Expression value = parse_infix(1);
    if (at("?")) {
      Word word = advance();
      Expression chosen = parse_expression();
      expect(":");
      value = call_of(ops::where, std::move(word), std::move(value), std::move(chosen), parse_expression());
    }
    depth_ = outer_depth;
    return value;
  }

  Expression parse_infix(int lowest_precedence) {
    Expression left = parse_unary();
    for (int previous = 0;;) {
      const Infix* infix = std::ranges::find(kInfixes, word_.text, &Infix::symbol);
      if (infix == kInfixes.end() || infix->precedence < lowest_precedence) return left;
      // C and Python would each give a < b < c a meaning of its own.
      if (std::exchange(previous, infix->precedence) == kOrdering && previous == kOrdering)
        refuse(word_.position, "comparisons do not chain. Join them with &&.");
      deepen();
      Word word = advance();
      left = call_of(*infix->op, std::move(word), std::move(left), parse_infix(infix->precedence + 1));
    }
  }

  Expression parse_unary() {
    if (at("-") || at("!") || at("+")) {
      deepen();
      Word word = advance();
      if (word.text == "+") return parse_unary();
      const Op& op = word.text == "-" ? ops::neg : ops::logical_not;
      return call_of(op, std::move(word), parse_unary());
    }
    Expression base = parse_primary();
    if (!at("**")) return base;
    deepen();
    Word word = advance();
    return call_of(ops::pow, std::move(word), std::move(base), parse_unary());
  }

  Scalar read_number(const Word& word) const {
    std::string_view digits = word.text;
    const auto read = [&](auto& value) {
      const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
      if (error != std::errc() || end != digits.data() + digits.size())
        refuse(word.position, "cannot read the number '", word.text, "'");
      return value;
    };
    int64_t integer = 0;
    double floating = 0;
    if (std::ranges::all_of(digits, is_digit)) return read(integer);
    if (digits != "inf" && digits.ends_with('f')) digits.remove_suffix(1);
    return read(floating);
  }

  Expression parse_primary() {
    if (accept("(")) {
      Expression inner = parse_expression();
      expect(")");
      return inner;
    }
    if (at("true") || at("false")) {
      const bool truth = at("true");
      return {.word = advance(), .number = truth};
    }
    if (at("inf") || is_digit(peek(word_.position)) || peek(word_.position) == '.') {
      const Scalar number = read_number(word_);
      return {.word = advance(), .number = number};
    }
    Expression name{.kind = Kind::Name, .word = expect_name("a value")};
    if (!accept("(")) return name;
    name.kind = Kind::Application;
    parse_list([&] { name.operands.push_back(parse_expression()); });
    return name;
  }

  Definition& definition_;
  std::string_view source_;
  Word word_;
  int64_t depth_ = 0;
};

}  // namespace

std::optional<Header> parse(Definition& definition) { return Parser(definition).parse_all(); }

Definition::Definition(std::string text) : source(std::move(text)) { resolve_names(*this, parse(*this)); }

std::string Definition::excerpt(size_t position) const {
  const std::string_view before = std::string_view(source).substr(0, position);
  const size_t start = before.rfind('\n') + 1;
  std::string line = source.substr(start, source.find('\n', position) - start);
  std::ranges::replace_if(line, [](char c) { return c == '\t' || c == '\r' || c == '\0'; }, ' ');
  return text("\n  at line ", std::ranges::count(before, '\n') + 1, ", column ", position - start + 1, ":\n    ", line,
              "\n    ", std::string(position - start, ' '), "^");
}

}  // namespace rushlight::graph::notation
