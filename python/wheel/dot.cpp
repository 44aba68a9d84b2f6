// This is Graphviz's `dot` for the wheel. It links the plugins that cleave's pictures need, because the
// original would look for them in the system's folders, and it uses the fonts that lie beside it.

#include <graphviz/gvc.h>

#include <cstdlib>
#include <filesystem>

extern "C" {
extern gvplugin_library_t gvplugin_core_LTX_library;
extern gvplugin_library_t gvplugin_dot_layout_LTX_library;
extern gvplugin_library_t gvplugin_pango_LTX_library;
}

int main(int count, char** words) {
  std::error_code unreadable;
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe", unreadable).parent_path();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs.
  setenv("FONTCONFIG_FILE", (folder / "graphviz/fonts.conf").c_str(), 1);

  const lt_symlist_t plugins[] = {{"gvplugin_core_LTX_library", &gvplugin_core_LTX_library},
                                  {"gvplugin_dot_layout_LTX_library", &gvplugin_dot_layout_LTX_library},
                                  {"gvplugin_pango_LTX_library", &gvplugin_pango_LTX_library},
                                  {nullptr, nullptr}};
  GVC_t* context = gvContextPlugins(plugins, /*demand_loading=*/0);
  gvParseArgs(context, count, words);
  graph_t* graph = gvNextInputGraph(context);
  if (graph == nullptr || gvLayoutJobs(context, graph) != 0 || gvRenderJobs(context, graph) != 0)
    return EXIT_FAILURE;
  gvFinalize(context);
  return EXIT_SUCCESS;
}
