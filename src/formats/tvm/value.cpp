#include "formats/tvm/value.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace cleave::formats::tvm {

const Values& Value::fields() const {
  static const Values kNoFields;
  return shared_fields ? *shared_fields : kNoFields;
}

Value tuple_of(Values fields) {
  constexpr std::int64_t kMaxCount = 1 << 22;
  Value tuple{.kind = Value::Kind::Tuple};
  for (const Value& field : fields) {
    tuple.depth = std::max(tuple.depth, field.depth + 1);
    tuple.count += field.count;
  }
  if (tuple.depth > graph::kMaxNesting)
    unsupported("tuples are nested more than {} deep", graph::kMaxNesting);
  if (tuple.count > kMaxCount) unsupported("a tuple holds more than {} values", kMaxCount);
  tuple.shared_fields = std::make_shared<const Values>(std::move(fields));
  return tuple;
}

Value map_leaves(const Value& value, const std::string& path,
                 const std::function<Value(const Value&, const std::string&)>& replace) {
  if (value.kind != Value::Kind::Tuple) return replace(value, path);
  Values fields;
  for (const Value& field : value.fields()) {
    fields.push_back(map_leaves(field, fmt::format("{}.{}", path, fields.size()), replace));
  }
  return tuple_of(std::move(fields));
}

Values leaves_of(const Value& value) {
  Values leaves;
  map_leaves(value, "", [&](const Value& leaf, const std::string&) { return leaves.emplace_back(leaf); });
  return leaves;
}

}  // namespace cleave::formats::tvm
