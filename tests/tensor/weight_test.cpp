#include "tensor/weight.h"

#include <gtest/gtest.h>

#include "testing/tensors.h"

namespace cleave {
namespace {

/// Returns a weight of 40 by 50 that counts from 0. `alive` says whether its first form still has memory.
Tensor watched_weight(std::weak_ptr<std::byte>& alive) {
  auto source = std::make_shared<Tensor>(counting({40, 50}));
  const std::shared_ptr<std::byte> storage(source, source->data());
  alive = storage;
  return as_weight({DType::F32, {40, 50}, storage});
}

Packing rows_in_panels(std::int64_t first_row, std::int64_t rows) {
  return {.start = first_row * 50, .depth = {{rows, 50}}, .columns = {50, 1}, .panel_width = 16};
}

TEST(Packing, TheLastPanelIsMovedBack) {
  EXPECT_EQ(pack(counting({2, 5}), {.depth = {{2, 5}}, .columns = {5, 1}, .panel_width = 2}),
            floats({0, 1, 5, 6, 2, 3, 7, 8, 3, 4, 8, 9}));
}

TEST(Weight, ItsFirstFormGoesOnceAllIsPackedAndCanBeRebuilt) {
  std::weak_ptr<std::byte> alive;
  const Tensor weight = watched_weight(alive);
  weight.weight()->packed(rows_in_panels(0, 35));
  EXPECT_FALSE(alive.expired());
  weight.weight()->packed(rows_in_panels(35, 5));
  EXPECT_TRUE(alive.expired());
  EXPECT_EQ(plain_form(weight), counting({40, 50}));
  EXPECT_EQ(weight, counting({40, 50}));
}

TEST(Weight, AHalvedFormIsRebuiltExactly) {
  std::weak_ptr<std::byte> alive;
  const Tensor weight = watched_weight(alive);
  Packing packing = rows_in_panels(0, 40);
  packing.halved = weight.weight()->exact_half_type();
  EXPECT_EQ(weight.weight()->packed(packing).dtype(), DType::F16);
  EXPECT_TRUE(alive.expired());
  EXPECT_EQ(plain_form(weight), counting({40, 50}));
}

TEST(Weight, DataThatWasHandedOutStays) {
  std::weak_ptr<std::byte> alive;
  const Tensor weight = watched_weight(alive);
  const std::span<const float> elements = weight.elements<float>();
  weight.weight()->packed(rows_in_panels(0, 40));
  ASSERT_FALSE(alive.expired());
  EXPECT_EQ(elements.back(), 1999);
}

TEST(Weight, EachPackingIsMadeOnce) {
  const Tensor weight = as_weight(counting({40, 50}));
  EXPECT_EQ(weight.weight()->packed(rows_in_panels(0, 40)).data(),
            weight.weight()->packed(rows_in_panels(0, 40)).data());
}

TEST(Weight, OnlyTheEndOfACalculationIsKeptAndItIsFoundAgain) {
  const Tensor weight = as_weight(counting({40, 50}));
  int steps = 0;
  const auto step = [&] {
    ++steps;
    return counting({2000});
  };
  const auto calculate = [&] { return derive(derive(weight, "first", step), "second", step); };
  const Tensor result = calculate();
  EXPECT_EQ(calculate().identity(), result.identity());
  EXPECT_EQ(steps, 3);
}

TEST(Weight, ACalculationIsRememberedOnlyWhileSomethingComesFromIt) {
  const Tensor first = as_weight(counting({40, 50}));
  const Tensor second = as_weight(counting({40, 50}));
  const auto compute = [] { return counting({2000}); };
  const auto step = [&] { return derive(second, "step", compute); };
  std::vector<Tensor> others{step()};
  const std::int64_t number = others[0].weight()->number();
  Tensor result = derive(first, "join", compute, others);
  others.clear();
  EXPECT_EQ(step().weight()->number(), number);
  result = Tensor();
  EXPECT_NE(step().weight()->number(), number);
}

TEST(Weight, EachReaderKeepsTheFirstFormsThatHoldItAll) {
  const Tensor tensor = as_weight(counting({40, 50}));
  Weight& weight = *tensor.weight();
  const std::vector part{rows_in_panels(0, 35)};
  const std::vector parts{rows_in_panels(0, 35), rows_in_panels(35, 5)};
  const std::vector whole{rows_in_panels(0, 40)};
  EXPECT_EQ(weight.agree_on_forms("one", part), part);
  EXPECT_EQ(weight.agree_on_forms("one", parts), parts);
  EXPECT_EQ(weight.agree_on_forms("one", whole), parts);
  EXPECT_TRUE(weight.agree_on_forms("another", {}).empty());
  EXPECT_TRUE(weight.agree_on_forms("another", whole).empty());
}

}  // namespace
}  // namespace cleave
