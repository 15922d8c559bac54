#include "bench/options.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <filesystem>
#include <span>

#include "base/text.hpp"

namespace tutti::bench {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{1} << 40;
constexpr std::size_t kMaxCells = 100'000;
constexpr int kMaxRanksInProcess = 1024;

using Words = std::vector<std::string>;

/// Every combination of these is a cell.
struct Grid {
  Words operations{"all_reduce"};
  Words types{"float"};
  Words ops{"sum"};
  Words sizes;
  std::string least = "1K";
  std::string most = "16M";
  std::size_t factor = 4;
  std::vector<int> graph_launches{1};
  std::vector<int> offsets{0};
  bool in_place = false;
  bool between_kernels = false;
};

/// Such as 1026, 16K or 1.5MiB. Units are powers of 1024, as in nccl-tests.
std::size_t parse_size(const std::string& written) {
  double number = -1;
  const char* const end = std::from_chars(written.data(), written.data() + written.size(), number).ptr;
  const std::string unit = CLI::detail::to_lower(CLI::detail::trim_copy(end));
  double scale = 1;
  for (const std::string prefix : {"", "k", "m", "g", "t"}) {
    if ((unit == prefix || unit == prefix + "b" || unit == prefix + "ib") && number >= 0 && number * scale <= kMaxBytes)
      return static_cast<std::size_t>(number * scale);
    scale *= 1024;
  }
  throw CLI::ValidationError(text("{} is not a size from 0 to 1T, such as 1026, 16K or 256M", quote(written)));
}

std::vector<std::size_t> sizes_of(const Grid& grid) {
  std::vector<std::size_t> sizes;
  for (const std::string& written : grid.sizes) sizes.push_back(parse_size(written));
  if (!sizes.empty()) return sizes;
  const std::size_t most = parse_size(grid.most);
  for (std::size_t size = parse_size(grid.least); size <= most; size = std::max<std::size_t>(1, size * grid.factor))
    sizes.push_back(size);
  if (sizes.empty()) throw CLI::ValidationError(text("-b {} is more than -e {}", grid.least, grid.most));
  return sizes;
}

std::string listed(std::span<const std::string_view> names) {
  std::string list;
  for (const std::string_view name : names) list += text("{}, ", name);
  return list + "or all";
}

template <class Value>
std::vector<Value> named(const Words& words, std::span<const std::string_view> names) {
  std::vector<Value> values;
  for (const std::string& word : words) {
    const std::size_t before = values.size();
    for (std::size_t index = 0; index < names.size(); ++index)
      if (word == "all" || word == names[index]) values.push_back(static_cast<Value>(index));
    if (values.size() == before) throw CLI::ValidationError(text("{} is not one of {}", quote(word), listed(names)));
  }
  return values;
}

/// Replaces each cell with one for each of `values`.
template <class Field, class Value>
void multiply(std::vector<Cell>& cells, Field Cell::*field, const std::vector<Value>& values) {
  if (cells.size() * values.size() > kMaxCells)
    throw CLI::ValidationError(text("a run has at most {} rows", kMaxCells));
  std::vector<Cell> product;
  for (Cell cell : cells)
    for (const Value& value : values) {
      cell.*field = value;
      product.push_back(cell);
    }
  cells = std::move(product);
}

std::vector<Cell> cells_of(const Grid& grid) {
  std::vector<Cell> cells{{.in_place = grid.in_place, .between_kernels = grid.between_kernels}};
  const auto ops = named<ncclRedOp_t>(grid.ops, kOpNames);
  multiply(cells, &Cell::graph_launches, grid.graph_launches);
  multiply(cells, &Cell::collective, named<Collective>(grid.operations, kCollectiveNames));
  multiply(cells, &Cell::type, named<ncclDataType_t>(grid.types, kTypeNames));
  multiply(cells, &Cell::op, ops);
  std::erase_if(cells, [&](const Cell& cell) { return !reduces(cell.collective) && cell.op != ops.front(); });
  multiply(cells, &Cell::offset, grid.offsets);
  multiply(cells, &Cell::bytes, sizes_of(grid));
  for (Cell& cell : cells) cell.in_place &= has_in_place_form(cell.collective);
  return cells;
}

/// PATH,NAME=VALUE,... A piece with no "=" continues the one before it, so that paths and values may hold commas.
Library parse_library(const std::string& written) {
  Library library{.label = written};
  std::string* current = nullptr;
  for (const std::string& piece : CLI::detail::split(written, ',')) {
    const std::size_t equals = piece.find('=');
    if (current == nullptr)
      current = &(library.path = piece);
    else if (equals == std::string::npos || equals == 0 || piece.find('/') < equals)
      *current += ',' + piece;
    else
      current = &(library.environment[piece.substr(0, equals)] = piece.substr(equals + 1));
  }
  return library;
}

/// Beside the program in a packed copy, and one folder up in a build.
std::string own_library() {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const auto& candidate : {folder / "libnccl.so.2", folder.parent_path() / "libnccl.so.2"})
    if (std::filesystem::exists(candidate)) return candidate;
  throw CLI::ValidationError("there is no libnccl.so.2 beside this program, so name one with --library");
}

void add_grid_options(CLI::App& app, Grid& grid) {
  app.option_defaults()->group("What to measure (lists have commas)");
  const auto list = [&](const char* flags, auto& values, const std::string& help) {
    return app.add_option(flags, values, help)->delimiter(',')->allow_extra_args(false);
  };
  list("-O,--operations", grid.operations, listed(kCollectiveNames));
  list("-d,--datatype", grid.types, listed(kTypeNames));
  list("-o,--op", grid.ops, listed(kOpNames));
  auto* const sizes = list("-s,--sizes", grid.sizes, "Sizes of a rank's larger buffer, such as 1K,16K,1M");
  app.add_option("-b,--minbytes", grid.least, "The first size")->excludes(sizes);
  app.add_option("-e,--maxbytes", grid.most, "The largest size")->excludes(sizes);
  app.add_option("-f,--stepfactor", grid.factor, "From one size to the next")
      ->check(CLI::Range(2, 1 << 20))
      ->excludes(sizes);
  list("-G,--cudagraph", grid.graph_launches, "Graph launches in a batch; 0 makes eager calls")
      ->check(CLI::Range(0, 1000));
  list("-u,--unalign", grid.offsets, "Elements by which to move both buffers")->check(CLI::Range(0, 1 << 20));
  app.add_flag("--in-place", grid.in_place, "Use one buffer for input and output");
  app.add_flag("--between-kernels", grid.between_kernels, "Launch an empty kernel before each call");
}

void add_plan_options(CLI::App& app, Plan& plan) {
  app.option_defaults()->group("Ranks");
  app.add_option("-t,--nthreads", plan.threads, "Threads in each process")->check(CLI::Range(1, kMaxRanksInProcess));
  app.add_option("-g,--ngpus", plan.ranks_per_thread, "Ranks for each thread")
      ->check(CLI::Range(1, kMaxRanksInProcess));
  app.add_option("--hosts", plan.hosts, "Split mpirun's processes into this many hosts, by NCCL_HOSTID")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--backend", plan.backend, "The default is cuda if there is a GPU")
      ->check(CLI::IsMember({"cuda", "host"}));
  app.option_defaults()->group("Method");
  app.add_option("-R,--local_register", plan.registration,
                 "1 registers the buffers, and 2 makes them symmetric windows")
      ->check(CLI::Range(0, 2));
  app.add_option("-n,--iters", plan.calls, "Calls in a batch; 0 chooses by size and speed")
      ->check(CLI::Range(0, 100'000));
  app.add_option("-w,--warmup_iters", plan.warm_up_calls, "Calls in each of two warm-up batches")
      ->check(CLI::Range(0, 100'000));
  app.add_option("-c,--check", plan.check, "0 skips checking the results");
  app.add_option("-T,--timeout", plan.limit_seconds, "Seconds after which a library that is stuck is aborted")
      ->check(CLI::Range(0.01, 1e6));
}

}  // namespace

std::variant<Options, int> parse_options(int count, const char* const* arguments) {
  Options options;
  Plan& plan = options.plan;
  Grid grid;
  Words libraries;
  CLI::App app("Times and checks the collectives of NCCL libraries, side by side.", "tutti-bench");
  app.set_version_flag("--version", TUTTI_VERSION);
  app.add_option("-l,--library", libraries,
                 "A library to measure, with variables of its own; \"mpi\" is MPI_Allreduce. Repeat it to compare. The "
                 "default is Tutti")
      ->type_name("PATH[,NAME=VALUE...]")
      ->allow_extra_args(false);
  app.add_option("-J,--json", options.json_path, "Also write the results as JSON; with -, print only that")
      ->type_name("FILE");
  app.option_defaults()->always_capture_default();
  add_grid_options(app, grid);
  add_plan_options(app, plan);
  try {
    app.parse(count, arguments);
    if (plan.threads * plan.ranks_per_thread > kMaxRanksInProcess)
      throw CLI::ValidationError(text("-t times -g is at most {}", kMaxRanksInProcess));
    plan.cells = cells_of(grid);
    for (const std::string& library : libraries) plan.libraries.push_back(parse_library(library));
    if (libraries.empty()) plan.libraries.push_back({.path = own_library(), .label = "Tutti"});
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return options;
}

}  // namespace tutti::bench
