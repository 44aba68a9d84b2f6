#include "delegates.h"

#include "arrays.h"

namespace cleave::python {
namespace {

/// Clears Python's exception, and gives its type and text.
std::string take_exception() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Py_XDECREF(traceback);
  const Object kind(type);
  const Object exception(value);
  try {
    const Object name(PyObject_GetAttrString(kind.get(), "__name__"));
    return std::string(text_of(Object(PyUnicode_FromFormat("%S: %S", name.get(), exception.get())).get()));
  } catch (const Raised&) {
    PyErr_Clear();
    return "it raised an exception that cannot be printed";
  }
}

/// The thread may be one of cleave's, from which no Python exception could reach the caller.
template <typename Action>
auto in_python(Action action) {
  const WithGil gil;
  try {
    return action();
  } catch (const Raised&) {
    throw Error(CLEAVE_ERROR_RUN_FAILED, take_exception());
  }
}

/// Python may keep it, and the tensor's elements do not last.
Object copied_array(const Tensor& tensor) {
  return Object(PyObject_CallMethod(array_of(tensor).get(), "copy", nullptr));
}

std::vector<Tensor> run_region(PyObject* function, std::span<const Tensor> inputs) {
  std::vector<Tensor> outputs;
  for (const Object& output : elements_of(call(function, list(inputs, copied_array).get()).get()))
    outputs.push_back(tensor_of(str("output " + std::to_string(outputs.size())).get(), output.get()));
  return outputs;
}

Object call_with_region(PyObject* function, const RegionFile& region) {
  const Object path(PyUnicode_DecodeFSDefault(region.path.c_str()));
  return call(function, str(region.name).get(), path.get(), list(region.inputs, str).get(),
              list(region.outputs, str).get());
}

std::vector<InferredType> infer_region(PyObject* infer, const RegionFile& region) {
  std::vector<InferredType> types;
  for (const Object& pair : elements_of(call_with_region(infer, region).get())) {
    const std::vector<Object> parts = elements_of(pair.get());
    InferredType& type = types.emplace_back(InferredType{std::string(text_of(parts.at(0).get()))});
    if (parts.at(1).get() == Py_None) continue;
    type.shape.emplace();
    for (const Object& size : elements_of(parts[1].get()))
      type.shape->push_back(PyLong_AsLongLong(size.get()));
    if (PyErr_Occurred() != nullptr) throw Raised{};
  }
  return types;
}

Delegate open_region(PyObject* open, const RegionFile& region) {
  Object function = call_with_region(open, region);
  return [function = share(std::move(function))](std::span<const Tensor> inputs) {
    return in_python([&] { return run_region(function.get(), inputs); });
  };
}

}  // namespace

DelegateFactory factory_of(Object open) {
  return [open = share(std::move(open))](const RegionFile& region) {
    return in_python([&] { return open_region(open.get(), region); });
  };
}

TypeInference inference_of(Object infer) {
  if (infer.get() == Py_None) return {};
  return [infer = share(std::move(infer))](const RegionFile& region) {
    return in_python([&] { return infer_region(infer.get(), region); });
  };
}

}  // namespace cleave::python
