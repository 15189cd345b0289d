// Turns entries that name their segment into the pointers that gather-and-reduce wants.
#pragma once

#include <optional>
#include <string_view>

#include "sparsel/context.h"
#include "sparsel/sparse.h"

namespace sparsel::cpu {

/// One id for each entry, read in blocks as int32, so that the loops behind need no other type.
struct IdColumn {
  /// Throws for an id outside [0, bound).
  void read(int64_t begin, int64_t end, int32_t* out) const;

  std::string_view name;
  /// A vector, or [entries, 2] with `column`. Null stands for 0, 1, 2 and so on.
  const View* ids;
  int64_t bound;
  std::optional<int> column = std::nullopt;
  /// Whether a negative id is no error, and reads as `bound`.
  bool drops_negative = false;
};

/// The keys.bound + 1 pointers of the keys, or nothing if they do not ascend. With `ids`, those are
/// read in the same pass, into `ids_out`.
std::optional<Array> pointers_if_sorted(Context& context, int64_t entries, const IdColumn& keys,
                                        const IdColumn* ids = nullptr, int32_t* ids_out = nullptr);

/// Sorts the entries by key, stably. If keys drop negative ids, those entries form one more
/// row. `col` holds the int32 ids, and `carried` the values, if any.
CsrArrays sort_by_key(Context& context, int64_t entries, const IdColumn& keys, const IdColumn& ids,
                      const std::optional<View>& values = std::nullopt);

}  // namespace sparsel::cpu
