#include "lower/item.h"

#include <algorithm>
#include <utility>

#include "lower/sequence.h"
#include "support/error.h"

namespace cleave::lower {
namespace {

using Kind = Form::Kind;

std::string_view describe(const Form& form) {
  if (form.optional || form.kind == Kind::Absent) return "an optional value";
  return form.is_sequence() ? "a sequence" : "a tensor";
}

/// The rank of each part but the last of an optional.
std::vector<int> part_ranks(const Form& form) {
  if (form.kind == Kind::AnyRank) return {1, 1};
  return form.kind == Kind::Packed ? std::vector{1, 2} : form.ranks;
}

Form join_tensors(const Form& a, const Form& b) {
  Form form{.dtype = a.dtype};
  std::ranges::set_union(a.ranks, b.ranks, std::back_inserter(form.ranks));
  form.kind = form.ranks.size() == 1 ? Kind::Tensor : Kind::AnyRank;
  return form;
}

Form join_present(const Item& a, const Item& b, std::int32_t first_inner) {
  if (a.form.is_tensor() != b.form.is_tensor() || a.form.dtype != b.form.dtype) {
    reject("a value is {} of {} on one path, but {} of {} on another", describe(a.form),
           name_of(a.form.dtype), describe(b.form), name_of(b.form.dtype));
  }
  if (a.form.is_tensor()) return join_tensors(a.form, b.form);
  if (a.form.kind == Kind::List && a.form == b.form) return a.form;
  return packed_form(a, b, first_inner);
}

/// Parts that nothing will read.
Exprs placeholders(Builder& builder, const Form& form) {
  if (form.kind == Kind::Packed) return pack(builder, list_of(form.dtype, {}), form).parts;
  Exprs parts;
  for (const int rank : part_ranks(form)) parts.push_back(ir::fill(builder, {form.dtype, Shape(rank)}, 0));
  if (form.kind == Kind::AnyRank) parts.back() = cast(parts.back(), DType::I64);
  return parts;
}

}  // namespace

Expr Item::tensor() const {
  // This is reported as unsupported, and not as ill-typed. An ill-typed block would be treated as one that no
  // run enters.
  if (form.kind == Kind::Unknown) unsupported("a value's type is unknown");
  if (form.kind == Kind::Strings) unsupported("strings are not supported here");
  if (form.kind == Kind::AnyRank)
    unsupported("a tensor whose rank depends on the data is not supported here");
  if (form.kind != Kind::Tensor || form.optional) reject("expected a tensor, but found {}", describe(form));
  return parts[0];
}

Form join(const Item& a, const Item& b, std::int32_t first_inner) {
  if (a.form.kind == Kind::Unknown || b.form.kind == Kind::Unknown) return {Kind::Unknown};
  if (a.form.kind == Kind::Strings || b.form.kind == Kind::Strings)
    unsupported("strings are not supported as the result of a branch or a loop");
  const bool a_absent = a.form.kind == Kind::Absent;
  const bool b_absent = b.form.kind == Kind::Absent;
  if (a_absent && b_absent) return {};
  Form form = join_present(without_flag(a_absent ? b : a), without_flag(b_absent ? a : b), first_inner);
  form.optional = a_absent || b_absent || a.form.optional || b.form.optional;
  return form;
}

Exprs parts_in(Builder& builder, const Item& item, const Form& form) {
  if (form.kind == Kind::Unknown || form.kind == Kind::Absent) return {};
  const bool absent = item.form.kind == Kind::Absent;
  const Item value = without_flag(item);
  Exprs parts = absent ? placeholders(builder, form) : value.parts;
  if (form.kind == Kind::AnyRank && value.form.kind == Kind::Tensor) {
    parts = {flatten(value.tensor()), integers(builder, value.tensor().shape())};
  } else if (form.kind == Kind::Packed && value.form.kind == Kind::List) {
    parts = pack(builder, value, form).parts;
  }
  if (form.optional) {
    parts.push_back(item.form.optional ? item.parts.back() : scalar(builder, DType::Bool, absent ? 0 : 1));
  }
  return parts;
}

Items assemble(const std::vector<Form>& forms, const Exprs& parts) {
  Items items;
  auto next = parts.begin();
  for (const Form& form : forms) {
    const std::ptrdiff_t count = std::ssize(part_ranks(form)) + (form.optional ? 1 : 0);
    items.emplace_back(form, Exprs(next, next + count));
    next += count;
  }
  return items;
}

Item without_flag(Item item) {
  if (std::exchange(item.form.optional, false)) item.parts.pop_back();
  return item;
}

Expr with_rank(const Item& item, int rank) {
  return reshape(item.parts[0], read_sizes(conform(item.parts[1], {rank}, "a shape")));
}

}  // namespace cleave::lower
