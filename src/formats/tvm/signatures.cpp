#include "formats/tvm/signatures.h"

#include <algorithm>
#include <map>

#include "support/error.h"

namespace cleave::formats::tvm {
namespace {

/// A name's first character gives its kind: '.' a tensor, '[' a shape, '#' a number, '(' a tuple of numbers.
/// Any other is an attribute.
const std::map<std::string_view, std::string_view>& relax_signatures() {
  constexpr std::string_view kReduce = ".x axis keepdims";
  constexpr std::string_view kAxis = ".x axis";
  constexpr std::string_view kConv =
      ".data .weight strides padding dilation groups data_layout kernel_layout";
  constexpr std::string_view kPool = ".data pool_size strides padding dilation ceil_mode count_include_pad";
  static const std::map<std::string_view, std::string_view> kSignatures{
      {"arange", "#start #end #step dtype"},
      {"argmax", kReduce},
      {"argmin", kReduce},
      {"astype", ".x dtype"},
      {"broadcast_to", ".x [shape"},
      {"clip", ".x #min #max"},
      {"concat", ".tensors axis"},
      {"cumsum", ".data axis dtype exclusive"},
      {"expand_dims", kAxis},
      {"full", "[shape .fill_value dtype"},
      {"hint_on_device", ".data device"},
      {"image.resize2d", ".data [size roi layout method"},
      {"matmul", ".x1 .x2 out_dtype"},
      {"max", kReduce},
      {"mean", kReduce},
      {"min", kReduce},
      {"nn.adaptive_avg_pool2d", ".data output_size layout"},
      {"nn.avg_pool2d", kPool},
      {"nn.batch_norm",
       ".data .gamma .beta .moving_mean .moving_var axis epsilon center scale momentum training"},
      {"nn.conv1d", kConv},
      {"nn.conv2d", kConv},
      {"nn.conv2d_transpose", ".data .weight strides padding output_padding dilation groups"},
      {"nn.conv3d", kConv},
      {"nn.dropout", ".data rate"},
      {"nn.group_norm", ".data .gamma .beta num_groups channel_axis axes epsilon center scale"},
      {"nn.layer_norm", ".data .gamma .beta axes epsilon center scale"},
      {"nn.leakyrelu", ".data alpha"},
      {"nn.log_softmax", ".data axis"},
      {"nn.max_pool2d", kPool},
      {"nn.pad", ".data pad_width pad_mode pad_value"},
      {"nn.rms_norm", ".data .weight axes epsilon"},
      {"nn.softmax", ".data axis"},
      {"ones", "[shape dtype"},
      {"permute_dims", ".x axes"},
      {"prod", kReduce},
      {"repeat", ".data repeats axis"},
      {"reshape", ".x [shape"},
      {"shape_to_tensor", "[expr"},
      {"split", ".x indices_or_sections axis"},
      {"squeeze", kAxis},
      {"stack", ".tensors axis"},
      {"std", kReduce},
      {"strided_slice", ".x (axes (begin (end (strides assume_inbound"},
      {"sum", kReduce},
      {"take", ".x .indices axis mode"},
      {"tile", ".data repeats"},
      {"to_vdevice", ".data dst_vdevice"},
      {"topk", ".data k axis ret_type largest dtype"},
      {"tril", ".x #k"},
      {"triu", ".x #k"},
      {"variance", kReduce},
      {"zeros", "[shape dtype"},
  };
  return kSignatures;
}

}  // namespace

bool takes_tuple(std::string_view op) {
  return op == "concatenate" || op == "concat" || op == "stack" || op == "adv_index" || op == "meshgrid" ||
         op == "einsum";
}

std::optional<std::int64_t> tuple_size(graph::Dialect dialect, std::string_view op,
                                       const Attributes& attributes) {
  if (op == "nn.batch_norm") return 3;
  if (op == "nn.dropout") return 2;
  if (op == "topk" || op == "dyn.topk") {
    const auto kind = attributes.find("ret_type");
    if (kind == attributes.end() || kind->second == graph::Attribute("both")) return 2;
  }
  const auto cuts = attributes.find("indices_or_sections");
  if (op != "split" || cuts == attributes.end()) return std::nullopt;
  if (const auto* points = std::get_if<Extents>(&cuts->second)) return std::ssize(*points) + 1;
  const auto* count = std::get_if<std::int64_t>(&cuts->second);
  constexpr std::int64_t kMaxParts = 1 << 20;
  if (count == nullptr || *count < 1 || *count > kMaxParts) {
    reject("indices_or_sections must be a list of cuts, or a number of parts from 1 to {}", kMaxParts);
  }
  return *count == 1 && dialect == graph::Dialect::Relax ? std::nullopt : std::optional(*count);
}

std::vector<Parameter> relax_parameters(std::string_view op) {
  const auto found = relax_signatures().find(op);
  std::vector<Parameter> parameters;
  for (std::string_view rest = found == relax_signatures().end() ? "" : found->second; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    const std::size_t mark = std::string_view(".[#(").find(word[0]);
    parameters.push_back(mark == std::string_view::npos
                             ? Parameter{word, Parameter::Kind::Attribute}
                             : Parameter{word.substr(1), static_cast<Parameter::Kind>(mark)});
  }
  return parameters;
}

}  // namespace cleave::formats::tvm
