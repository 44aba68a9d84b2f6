// cleave/_native.pyi gives these functions' signatures.

#include <cleave/cleave.hpp>
#include <typeinfo>

#include "arrays.h"
#include "delegates.h"
#include "interrupt.h"
#include "object.h"

namespace cleave::python {
namespace {

template <typename T>
Object wrap(T value) {
  auto owned = std::make_unique<T>(std::move(value));
  const auto release = [](PyObject* self) {
    delete static_cast<T*>(PyCapsule_GetPointer(self, typeid(T).name()));
  };
  Object capsule(PyCapsule_New(owned.get(), typeid(T).name(), release));
  [[maybe_unused]] const T* handed_over = owned.release();
  return capsule;
}

template <typename T>
T& unwrap(PyObject* capsule) {
  void* value = PyCapsule_GetPointer(capsule, typeid(T).name());
  if (value == nullptr) throw Raised{};
  return *static_cast<T*>(value);
}

std::string string_of(PyObject* object) { return std::string(text_of(object)); }

Source source_of(PyObject* path, PyObject* bytes) {
  return {string_of(path), bytes == Py_None ? std::nullopt : std::optional(text_of(bytes))};
}

Object version_text() { return str(version()); }
Object device_names() { return list(without_gil(devices), str); }

Object new_options() { return wrap(Options()); }

Object set_option(PyObject* options, PyObject* name, PyObject* value) {
  unwrap<Options>(options).set(string_of(name), string_of(value));
  return none();
}

Object fix_input(PyObject* options, PyObject* name, PyObject* value) {
  unwrap<Options>(options).fix(string_of(name), tensor_of(name, value));
  return none();
}

Object add_delegate(PyObject* options, PyObject* name, PyObject* open, PyObject* infer) {
  unwrap<Options>(options).delegate(string_of(name), factory_of(Object(Py_NewRef(open))),
                                    inference_of(Object(Py_NewRef(infer))));
  return none();
}

/// A Model or a Session.
template <typename T>
Object open(PyObject* path, PyObject* bytes, PyObject* options) {
  const Source source = source_of(path, bytes);
  const Options& given = unwrap<Options>(options);
  return wrap(without_gil([&] { return T(source, given); }));
}

Object make_plan(PyObject* model, PyObject* options, PyObject* calls, PyObject* by_cost) {
  const Model& loaded = unwrap<Model>(model);
  const Options& given = unwrap<Options>(options);
  std::vector<Tensors> inputs;
  for (const Object& each : elements_of(calls)) inputs.push_back(tensors_of(each.get()));
  const bool is_placed = by_cost == Py_True;
  return wrap(without_gil(
      [&] { return is_placed ? place(loaded, inputs, given) : partition(loaded, given, inputs); }));
}

template <typename T>
Object warnings(PyObject* handle) {
  return list(unwrap<T>(handle).warnings(), str);
}

template <typename T, std::string (T::*Text)() const>
Object text(PyObject* handle) {
  const T& owner = unwrap<T>(handle);
  return str(without_gil([&] { return (owner.*Text)(); }));
}

Object draw(PyObject* plan, PyObject* format, PyObject* level) {
  const std::string picture = without_gil([&plan = unwrap<Plan>(plan), format = string_of(format),
                                           level = string_of(level)] { return plan.draw(format, level); });
  return Object(PyBytes_FromStringAndSize(picture.data(), std::ssize(picture)));
}

Object save(PyObject* plan, PyObject* folder) {
  without_gil([&plan = unwrap<Plan>(plan), folder = string_of(folder)] { plan.save(folder); });
  return none();
}

Object describe_size(const ValueInfo::Size& size) {
  if (size.number >= 0) return Object(PyLong_FromLongLong(size.number));
  return size.symbol.empty() ? none() : str(size.symbol);
}

Object describe_value(const ValueInfo& value) {
  return tuple(str(value.name), value.dtype.empty() ? none() : str(value.dtype),
               value.shape ? list(*value.shape, describe_size) : none(),
               Object(PyBool_FromLong(value.is_sequence ? 1 : 0)),
               Object(PyBool_FromLong(value.is_optional ? 1 : 0)));
}

Object signature(PyObject* session) {
  const Session& open = unwrap<Session>(session);
  return tuple(list(open.inputs(), describe_value), list(open.outputs(), describe_value));
}

std::optional<std::vector<std::string>> names_of(PyObject* names) {
  if (names == Py_None) return std::nullopt;
  std::vector<std::string> texts;
  for (const Object& name : elements_of(names)) texts.push_back(string_of(name.get()));
  return texts;
}

Object prepare(PyObject* session, PyObject* outputs) {
  without_gil([&session = unwrap<Session>(session), names = names_of(outputs)] { session.prepare(names); });
  return none();
}

/// Calls `action` without the GIL, with a token that Ctrl-C stops.
template <typename Action>
auto interruptibly(const Action& action) {
  const Interruptible interruptible;
  check(PyErr_CheckSignals());  // One that came just before would wait for the run's end.
  try {
    return without_gil([&] { return action(interruptible.token()); });
  } catch (const Error&) {
    interruptible.raise_if_interrupted();
    throw;
  }
}

Object new_switch() { return wrap(std::stop_source()); }

Object throw_switch(PyObject* handle) {
  without_gil([&source = unwrap<std::stop_source>(handle)] { source.request_stop(); });
  return none();
}

/// Of a Session or a Stream. `stop` is None, or a switch that ends the run as Ctrl-C does.
template <typename T>
Object run(PyObject* handle, PyObject* inputs, PyObject* buffers, PyObject* outputs, PyObject* stop) {
  const T& runner = unwrap<T>(handle);
  const Tensors given = tensors_of(inputs);
  RunOptions options{.buffers = buffers == Py_None ? Tensors() : tensors_of(buffers, Access::Write),
                     .outputs = names_of(outputs)};
  const std::stop_token switched =
      stop == Py_None ? std::stop_token() : unwrap<std::stop_source>(stop).get_token();
  return dict_of(interruptibly([&](const std::stop_token& cancel) {
    options.cancel = cancel;
    if (!switched.stop_possible()) return runner.run(given, options);
    std::stop_source either;
    const auto forward = [&] { either.request_stop(); };
    const std::stop_callback on_interrupt(cancel, forward);
    const std::stop_callback on_switch(switched, forward);
    options.cancel = either.get_token();
    return runner.run(given, options);
  }));
}

/// The iteration is held in an optional, so that `end_iteration` can destroy it without the GIL.
template <typename T>
Object iterate(PyObject* handle, PyObject* inputs, PyObject* value) {
  const T& runner = unwrap<T>(handle);
  const Tensors given = tensors_of(inputs);
  const std::string name = string_of(value);
  return wrap(std::optional(without_gil([&] { return runner.iterate(given, name); })));
}

Object next_value(PyObject* handle) {
  const Iteration& iteration = unwrap<std::optional<Iteration>>(handle).value();
  const std::optional<Tensor> value =
      interruptibly([&](const std::stop_token& cancel) { return iteration.next(cancel); });
  return value ? array_of(*value) : none();
}

Object end_iteration(PyObject* handle) {
  without_gil([&iteration = unwrap<std::optional<Iteration>>(handle)] { iteration.reset(); });
  return none();
}

Object new_stream(PyObject* session) { return wrap(unwrap<Session>(session).stream()); }

// These two wait for a call in progress, which may need the GIL for a delegate.
Object state(PyObject* stream) {
  return dict_of(without_gil([&stream = unwrap<Stream>(stream)] { return stream.state(); }));
}

Object reset(PyObject* stream) {
  without_gil([&stream = unwrap<Stream>(stream)] { stream.reset(); });
  return none();
}

template <typename... Parameters>
constexpr std::size_t arity(Object (* /*function*/)(Parameters...)) {
  return sizeof...(Parameters);
}

template <auto Function>
PyObject* enter(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  constexpr std::size_t kCount = arity(Function);
  if (count != kCount)
    return PyErr_Format(PyExc_TypeError, "expected %zu arguments, but found %zd", kCount, count);
  try {
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return Function(arguments[Index]...).release();
    }(std::make_index_sequence<kCount>());
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::exception& exception) {
    raise_exception(exception);
    return nullptr;
  }
}

template <auto Function>
PyMethodDef method(const char* name) noexcept {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(enter<Function>)), METH_FASTCALL};
}

PyMethodDef methods[] = {method<version_text>("version"),
                         method<device_names>("devices"),
                         method<new_options>("options"),
                         method<set_option>("set_option"),
                         method<fix_input>("fix_input"),
                         method<add_delegate>("add_delegate"),
                         method<open<Model>>("load"),
                         method<make_plan>("plan"),
                         method<warnings<Plan>>("plan_warnings"),
                         method<text<Plan, &Plan::text>>("plan_text"),
                         method<text<Plan, &Plan::json>>("plan_json"),
                         method<text<Plan, &Plan::config>>("plan_config"),
                         method<text<Plan, &Plan::modules>>("plan_modules"),
                         method<draw>("draw"),
                         method<save>("save"),
                         method<open<Session>>("session"),
                         method<warnings<Session>>("session_warnings"),
                         method<signature>("signature"),
                         method<text<Session, &Session::stats>>("stats"),
                         method<text<Session, &Session::trace>>("trace"),
                         method<prepare>("prepare"),
                         method<new_switch>("switch"),
                         method<throw_switch>("throw_switch"),
                         method<run<Session>>("run_session"),
                         method<new_stream>("stream"),
                         method<run<Stream>>("run_stream"),
                         method<iterate<Session>>("iterate_session"),
                         method<iterate<Stream>>("iterate_stream"),
                         method<next_value>("next_value"),
                         method<end_iteration>("end_iteration"),
                         method<state>("state"),
                         method<reset>("reset"),
                         {}};

PyModuleDef definition{PyModuleDef_HEAD_INIT, "cleave._native", nullptr, -1, methods};

}  // namespace
}  // namespace cleave::python

PyMODINIT_FUNC PyInit__native() {
  using namespace cleave::python;
  try {
    prepare_arrays();
    prepare_interrupts();
    return PyModule_Create(&definition);
  } catch (const Raised&) {
    return nullptr;
  }
}
