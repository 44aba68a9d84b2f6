#pragma once

#include "inspect/verify/comparison.h"

namespace cleave::inspect {

/// Takes the verdict of two runs that differ, and finds out why, in up to four further steps:
///
/// 1. Every node gets the reference's inputs. The first whose result still differs is the fault.
/// 2. If each node only rounds differently, a freer run finds the nodes that amplify that rounding.
/// 3. Only those nodes get the reference's inputs, and all between them is fused as usual. Nothing may
///    differ then.
/// 4. The code of step 3 runs freely, and so does the code in which those nodes are fused too. If their
/// outputs
///    agree, rounding explains the difference, and the verdict is a match. Otherwise steps 3
/// and 4 are made again, with the value that matters fused too.
///
/// Where a step proves nothing, the difference stands.
Verdict narrow(Verdict verdict, const Contestants& contestants, const Calls& calls);

}  // namespace cleave::inspect
