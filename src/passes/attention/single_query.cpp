#include <utility>

#include "passes/attention/attention.h"
#include "passes/attention/decomposition.h"

namespace cleave::passes {

void split_single_queries(ir::Function& function) {
  rewrite_attention(function.body, [&](ir::Instruction attention, const ir::Block&, Instructions& into) {
    const Decomposition parts(function, attention);
    const ir::Type type = function.type(parts.result());
    const int axis = type.rank() - 2;
    const Dim& queries = type.shape[axis];
    Window first(type.rank());
    first[axis] = Span{0, 1};
    // Where the queries are also the keys, one query is too little work to matter.
    if (attention.device != ir::kHost || queries.is_constant() ||
        queries == parts.shape(parts.products()).back() || !parts.windows_for(parts.result(), first))
      return into.push_back(std::move(attention));

    ir::Block single;
    const ir::ValueId row = parts.append_part(first, single.instructions);
    ir::View as_all = identity_view(type.rank());
    as_all.coordinates[axis].steps[axis] = 0;
    single.results = {append_instruction(function, single.instructions, as_all, {row}, type)};
    append_attention_if(function, queries - 1, std::move(attention), std::move(single), into);
  });
}

}  // namespace cleave::passes
