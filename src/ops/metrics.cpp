// The counts and ratios behind the metrics of classifiers. Counts are int64 and ratios float64, so that none drifts.
#include "ops/arithmetic.h"
#include "ops/counting.h"
#include "ops/exponential.h"
#include "ops/extremes.h"
#include "ops/gather.h"
#include "ops/indexing.h"
#include "ops/joining.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/ranges.h"
#include "ops/reshape.h"
#include "ops/searching.h"
#include "ops/sort.h"
#include "ops/spread.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

Tensor in_double(const Tensor& input) { return in_dtype(input, DType::Float64); }

void check_classes(const Tensor& labels, int64_t classes) {
  if (labels.numel() == 0) return;
  const auto lowest = min(labels).item().to<int64_t>();
  const auto highest = max(labels).item().to<int64_t>();
  check<ErrorKind::Value>(lowest >= 0 && highest < classes, "expected classes from 0 to ", classes - 1, ", but got ",
                          lowest < 0 ? lowest : highest);
}

/// The rows of what `_class_counts` returns.
struct Counts {
  explicit Counts(const Tensor& counts)
      : hits(in_double(select(counts, 0, 0))),
        predicted(in_double(select(counts, 0, 1))),
        actual(in_double(select(counts, 0, 2))) {}

  Tensor hits, predicted, actual;
};

const Op class_counts{{
    .signature = "_class_counts(Tensor predicted, Tensor actual, int classes)",
    .doc = "Three rows: how often each class was rightly predicted, was predicted, and was the actual one.",
    .traits = Internal,
    .composite =
        [](const Tensor& predicted, const Tensor& actual, int64_t classes) {
          check_classes(actual, classes);
          check_classes(predicted, classes);
          // The misses go to a further bin.
          const Tensor hits = narrow(tally(where(eq(predicted, actual), actual, classes), classes + 1), 0, 0, classes);
          return stack(TensorList{hits, tally(predicted, classes), tally(actual, classes)});
        },
}};

const Op f1_score{{
    .signature = "_f1_score(Tensor counts, str? average)",
    .doc = "From class counts: the score of each class, or their 'macro', 'micro' or 'weighted' average.",
    .traits = Internal,
    .composite =
        [](const Tensor& rows, std::optional<std::string_view> average) {
          const Counts counts(rows);
          const Tensor seen = counts.predicted + counts.actual;
          if (average == "micro") return 2 * sum(counts.hits) / sum(seen);
          Tensor scores = quotient_or_zero(2 * counts.hits, seen);
          if (!average) return scores;
          const Tensor weights = average == "weighted" ? counts.actual : in_double(seen > 0);
          return sum(scores * weights) / sum(weights);
        },
}};

const Op matthews_correlation{{
    .signature = "_matthews_correlation(Tensor counts)",
    .doc = "From class counts: Gorodkin's (2004) form for any number of classes, and 0 if either side never varies.",
    .traits = Internal,
    .composite =
        [](const Tensor& rows) {
          const Counts counts(rows);
          const Tensor total = sum(counts.actual);
          // Term by term, as total² − Σ count² cancels when one class dwarfs the others.
          const auto spread = [&](const Tensor& x) { return sum(x * (total - x)); };
          const Tensor covariance = sum(counts.hits * total - counts.predicted * counts.actual);
          return quotient_or_zero(covariance, sqrt(spread(counts.predicted) * spread(counts.actual)));
        },
}};

const Op top_k_hits{{
    .signature = "_top_k_hits(Tensor scores, Tensor actual, int k)",
    .doc =
        "How many rows have their actual class among the k best. A tie goes to the later class, and a NaN never wins.",
    .traits = Internal,
    .composite =
        [](const Tensor& scores, const Tensor& actual, int64_t k) {
          check_classes(actual, scores.size(1));
          const Tensor place = unsqueeze(actual, 1);
          const Tensor own = gather(scores, 1, place);
          const Tensor is_later = arange(0, scores.size(1), 1, DType::Int64, scores.device()) > place;
          const Tensor ahead = sum(where(is_later, scores >= own, scores > own), 1, true);
          return sum(logical_and(ahead < k, eq(own, own)));
        },
}};

const Op roc_auc{{
    .signature = "_roc_auc(Tensor scores, Tensor is_positive)",
    .doc = "The chance that a positive outscores a negative, where a tie counts half. NaN if either kind is absent.",
    .traits = Internal,
    .composite =
        [](const Tensor& scores, const Tensor& is_positive) {
          check<ErrorKind::Value>(!any(isnan(scores)).item().to<bool>(), "the scores contain NaN, which has no rank");
          const Tensor positives = sort(index_by(scores, {is_positive}));
          const Tensor negatives = sort(index_by(scores, {logical_not(is_positive)}));
          const Tensor doubled_wins =
              sum(in_double(bisect(negatives, positives, false) + bisect(negatives, positives, true)));
          return doubled_wins / (2 * static_cast<double>(positives.numel()) * static_cast<double>(negatives.numel()));
        },
}};

}  // namespace
}  // namespace rushlight::ops
