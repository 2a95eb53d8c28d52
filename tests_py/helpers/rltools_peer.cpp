// Runs RLtools' own code on one of our checkpoints.
//
//   peer ACTOR FOLDER
//
// Loads FOLDER/ours.tar into the C++ type named ACTOR and evaluates FOLDER/x into FOLDER/y, both raw
// float32. Then saves the actor as theirs.tar, as bare.tar without an example and, if RLtools can, as theirs.h.
//
//   peer px4 FILE
//
// Loads FILE and checks its example as PX4's mc_raptor does at start. Prints the error, and exits with 0 if PX4 would start.

// RLtools finds an overload only if it was declared earlier, so layers come before containers.
#include <rl_tools/operations/cpu.h>

#include <rl_tools/nn/layers/avg_pool2d/operations_generic.h>
#include <rl_tools/nn/layers/conv2d/operations_generic.h>
#include <rl_tools/nn/layers/dense/operations_generic.h>
#include <rl_tools/nn/layers/flatten/operations_generic.h>
#include <rl_tools/nn/layers/gru/operations_generic.h>
#include <rl_tools/nn/layers/max_pool2d/operations_generic.h>
#include <rl_tools/nn/layers/resnet_block/operations_generic.h>
#include <rl_tools/nn/layers/sample_and_squash/operations_generic.h>
#include <rl_tools/nn/layers/standardize/operations_generic.h>
#include <rl_tools/nn/layers/td3_sampling/operations_generic.h>
#include <rl_tools/nn/layers/unflatten/operations_generic.h>
#include <rl_tools/nn_models/mlp/operations_generic.h>
#include <rl_tools/nn_models/mlp_unconditional_stddev/operations_generic.h>
#include <rl_tools/nn_models/sequential/operations_generic.h>
#include <rl_tools/nn_models/multi_agent_wrapper/operations_generic.h>
#include <rl_tools/nn_models/parallel/operations_generic.h>

// PX4's reader and the writer must both be declared before the generic code, which each of their headers includes.
#include <rl_tools/persist/backends/tar/io.h>
namespace rl_tools {
template <typename Device> void write(Device&, persist::backends::tar::Writer&, const char*, typename Device::index_t);
}
#include <rl_tools/persist/backends/tar/operations_posix.h>
#include <rl_tools/persist/backends/tar/operations_cpu.h>

#include <rl_tools/nn/layers/avg_pool2d/persist.h>
#include <rl_tools/nn/layers/conv2d/persist.h>
#include <rl_tools/nn/layers/dense/persist.h>
#include <rl_tools/nn/layers/flatten/persist.h>
#include <rl_tools/nn/layers/gru/persist.h>
#include <rl_tools/nn/layers/max_pool2d/persist.h>
#include <rl_tools/nn/layers/resnet_block/persist.h>
#include <rl_tools/nn/layers/sample_and_squash/persist.h>
#include <rl_tools/nn/layers/standardize/persist.h>
#include <rl_tools/nn/layers/td3_sampling/persist.h>
#include <rl_tools/nn/layers/unflatten/persist.h>
#include <rl_tools/nn_models/mlp/persist.h>
#include <rl_tools/nn_models/mlp_unconditional_stddev/persist.h>
#include <rl_tools/nn_models/sequential/persist.h>
#include <rl_tools/nn_models/multi_agent_wrapper/persist.h>
#include <rl_tools/nn_models/parallel/persist.h>

#include <rl_tools/containers/matrix/persist_code.h>
#include <rl_tools/containers/tensor/persist_code.h>
#include <rl_tools/numeric_types/persist_code.h>
#include <rl_tools/nn/parameters/persist_code.h>
#include <rl_tools/nn/layers/dense/persist_code.h>
#include <rl_tools/nn/layers/conv2d/persist_code.h>
#include <rl_tools/nn/layers/flatten/persist_code.h>
#include <rl_tools/nn/layers/gru/persist_code.h>
#include <rl_tools/nn/layers/sample_and_squash/persist_code.h>
#include <rl_tools/nn/layers/standardize/persist_code.h>
#include <rl_tools/nn/layers/td3_sampling/persist_code.h>
#include <rl_tools/nn/layers/unflatten/persist_code.h>
#include <rl_tools/nn_models/mlp/persist_code.h>
#include <rl_tools/nn_models/mlp_unconditional_stddev/persist_code.h>
#include <rl_tools/nn_models/sequential/persist_code.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <tuple>

namespace rlt = rl_tools;
namespace layers = rlt::nn::layers;
namespace models = rlt::nn_models;
namespace tar = rlt::persist::backends::tar;

using Device = rlt::devices::DefaultCPU;
using Index = Device::index_t;
using Floats = rlt::numeric_types::Policy<float>;
using F = rlt::nn::activation_functions::ActivationFunction;
using Norm = layers::conv2d::Normalization;
using Forward = rlt::nn::capability::Forward<>;

// Five steps of two rows, which is what PX4 checks.
template <Index... Axes> using Shape = rlt::tensor::Shape<Index, 5, 2, Axes...>;
template <typename S> using Tensor = rlt::Tensor<rlt::tensor::Specification<float, Index, S>>;

template <Index Units, F Activation>
using Dense = layers::dense::BindConfiguration<layers::dense::Configuration<Floats, Index, Units, Activation>>;
template <Index Units, bool Fast>
using GRU = layers::gru::BindConfiguration<
    layers::gru::Configuration<Floats, Index, Units, rlt::nn::parameters::groups::Normal, Fast>>;
template <Index Units, F Hidden, F Output>
using MLPConfiguration = models::mlp::Configuration<Floats, Index, Units, 3, 8, Hidden, Output>;
template <Index Units, F Hidden, F Output> using MLP = models::mlp::BindConfiguration<MLPConfiguration<Units, Hidden, Output>>;
using MLPWithLogStd = models::mlp_unconditional_stddev::BindConfiguration<MLPConfiguration<2, F::FAST_TANH, F::IDENTITY>>;
using Standardize = layers::standardize::BindConfiguration<layers::standardize::Configuration<Floats, Index>>;
using Squash = layers::sample_and_squash::BindConfiguration<layers::sample_and_squash::Configuration<Floats, Index>>;
using TD3 = layers::td3_sampling::BindConfiguration<layers::td3_sampling::Configuration<Floats, Index>>;
// A 3×2 kernel, with its stride and padding along the height only.
template <Index Channels, Index Stride, F Activation, Norm Normalization>
using Conv = layers::conv2d::BindConfiguration<
    layers::conv2d::Configuration<Floats, Index, Channels, 3, 2, Stride, 1, 1, 0, Activation, Normalization>>;
template <Index Channels, Index Stride>
using Block = layers::resnet_block::BindConfiguration<layers::resnet_block::Configuration<Floats, Index, Channels, Stride>>;
using MaxPool = layers::max_pool2d::BindConfiguration<layers::max_pool2d::Configuration<Floats, Index, 3, 2, 2, 1, 1, 0>>;
using AvgPool = layers::avg_pool2d::BindConfiguration<layers::avg_pool2d::Configuration<Floats, Index>>;
using Flatten = layers::flatten::BindConfiguration<layers::flatten::Configuration<Floats, Index>>;
using Unflatten = layers::unflatten::BindConfiguration<layers::unflatten::Configuration<Floats, Index, 6, 4, 3>>;

template <typename... Layers> using Chain = models::sequential::Module<Layers...>;
template <typename Input, typename... Layers> using Actor = models::sequential::Build<Forward, Chain<Layers...>, Input>;
// The multi-agent wrapper takes a single step.
using OneStep = rlt::tensor::Shape<Index, 1, 10, 12>;
using Agents = models::multi_agent_wrapper::Build<
    Forward, models::multi_agent_wrapper::Configuration<Floats, Index, 3, Chain<Standardize, MLPWithLogStd>>, OneStep>;
using Branches = models::parallel::Build<Forward, Chain<Dense<2, F::TANH>>,
    models::parallel::Branch<Chain<Conv<2, 1, F::RELU, Norm::NONE>, AvgPool>, Shape<6, 4, 3>>,
    models::parallel::Branch<Chain<Dense<3, F::SIGMOID>>, Shape<4>>>;

Device device;
Device::SPEC::RANDOM::ENGINE<> rng;

template <typename S> Tensor<S> allocate() {
    Tensor<S> tensor;
    rlt::malloc(device, tensor);
    return tensor;
}

template <typename S> Tensor<S> read(std::istream& file) {
    auto tensor = allocate<S>();
    file.read(reinterpret_cast<char*>(rlt::data(tensor)), Tensor<S>::SPEC::SIZE_BYTES);
    return tensor;
}

template <typename Write> void save_tar(const std::string& path, Write write) {
    tar::File<Index> file(path, tar::Mode::WRITE);
    write(file);
    tar::finalize(device, file.writer);
}

template <typename Model, bool Header, typename... Inputs> int run(const std::string& folder) {
    Model actor;
    typename Model::template Buffer<> buffer;
    rlt::malloc(device, actor);
    rlt::malloc(device, buffer);
    rlt::init_weights(device, actor, rng);

    tar::File<Index> ours(folder + "/ours.tar", tar::Mode::READ);
    auto stored = rlt::get_group(device, ours, "actor");
    if (!rlt::load(device, actor, stored)) {
        std::cerr << "RLtools could not load the actor\n";
        return 1;
    }

    std::ifstream x_file(folder + "/x", std::ios::binary);
    std::tuple<Tensor<Inputs>...> inputs{read<Inputs>(x_file)...};
    auto y = allocate<typename Model::OUTPUT_SHAPE>();
    rlt::Mode<rlt::mode::Evaluation<>> mode;
    if constexpr (sizeof...(Inputs) == 1) {
        rlt::evaluate(device, actor, std::get<0>(inputs), y, buffer, rng, mode);
    } else {
        rlt::evaluate(device, actor, models::parallel::pack_inputs(std::get<0>(inputs), std::get<1>(inputs)), y, buffer, rng, mode);
    }
    std::ofstream(folder + "/y", std::ios::binary).write(reinterpret_cast<char*>(rlt::data(y)), decltype(y)::SPEC::SIZE_BYTES);

    auto save_actor = [&](auto& file) {
        auto group = rlt::create_group(device, file, "actor");
        rlt::save(device, actor, group);
    };
    save_tar(folder + "/bare.tar", save_actor);
    save_tar(folder + "/theirs.tar", [&](auto& file) {
        save_actor(file);
        auto in = rlt::create_group(device, file, "example/inputs");
        auto out = rlt::create_group(device, file, "example/outputs");
        int number = 0;
        std::apply([&](auto&... x) { (rlt::save(device, x, in, std::to_string(number++).c_str()), ...); }, inputs);
        rlt::save(device, y, out, "0");
    });
    if constexpr (Header) {
        const std::string scope = "rl_tools::checkpoint::";
        std::ofstream(folder + "/theirs.h") << rlt::save_code(device, actor, scope + "actor", true)
                                            << rlt::save_code(device, std::get<0>(inputs), scope + "example::inputs::_0", true)
                                            << rlt::save_code(device, y, scope + "example::outputs::_0", true);
    }
    return 0;
}

template <bool Header, typename Input, typename... Layers> constexpr auto chain = run<Actor<Input, Layers...>, Header, Input>;

// The type in PX4's policy.h, and the two forms of it with which PX4 loads and checks a file.
using Shipped = models::sequential::Build<rlt::nn::capability::Forward<true, true>,
    Chain<Dense<16, F::RELU>, GRU<16, false>, Dense<4, F::IDENTITY>>, rlt::tensor::Shape<Index, 500, 2, 22>>;
using Loaded = Shipped::CHANGE_BATCH_SIZE<Index, 1>::CHANGE_CAPABILITY<rlt::nn::capability::Forward<false, false>>;
using Checked = Shipped::CHANGE_BATCH_SIZE<Index, 1>::CHANGE_SEQUENCE_LENGTH<Index, 1>;
template <Index Width> using Row = rlt::Tensor<rlt::tensor::Specification<float, Index, rlt::tensor::Shape<Index, 1, Width>, false>>;

// RLtools aborts on a PC where on a flight controller it returns false.
int start_as_px4(const std::string& path) {
    tar::ReaderGroup<tar::ReaderGroupSpecification<Index, tar::PosixFileData<Index>>> root;
    root.data = {std::fopen(path.c_str(), "rb"), std::filesystem::file_size(path)};
    static Loaded actor;
    auto stored = rlt::get_group(device, root, "actor");
    if (!rlt::load(device, actor, stored)) return 1;

    char attributes[256] = {};
    Index size, position;
    tar::get(device, root.data, "actor/meta", attributes, sizeof attributes, size);
    if (!tar::seek_in_metadata(device, attributes, sizeof attributes, "checkpoint_name", position, size)) return 1;

    // Like PX4, this takes the example's shape for granted, and reads on if it is short or missing.
    auto read_row = [&](const char* member, Index number, auto& row) {
        constexpr Index bytes = std::decay_t<decltype(row)>::SPEC::SIZE_BYTES;
        Index start = 0;
        tar::seek(device, root.data, member, start, size);
        std::fseek(root.data.f, start + number * bytes, SEEK_SET);
        std::fread(rlt::data(row), 1, bytes, root.data.f);
    };
    Checked::Buffer<false> buffer;
    Checked::State<false> state;
    Row<22> x{};
    Row<4> y{}, expected{};
    float sum = 0;
    for (Index episode = 0; episode < 2; episode++) {
        rlt::reset(device, actor, state, rng);
        for (Index step = 0; step < 5; step++) {
            read_row("example/input/data", 2 * step + episode, x);
            read_row("example/output/data", 2 * step + episode, expected);
            if (rlt::is_nan(device, x)) return 1;
            rlt::evaluate_step(device, actor, x, state, y, buffer, rng, rlt::Mode<rlt::mode::Evaluation<>>{});
            for (Index i = 0; i < 4; i++) sum += std::abs(rlt::data(y)[i] - rlt::data(expected)[i]);
        }
    }
    std::cout << sum / 40 << "\n";
    return sum / 40 < 1e-5f ? 0 : 1;
}

int main(int, char** arguments) {
    rlt::init(device);
    rlt::malloc(device, rng);
    rlt::init(device, rng, 0);
    const std::map<std::string, int (*)(const std::string&)> actors = {
        {"px4", start_as_px4},
        {"raptor", chain<true, Shape<22>, Dense<16, F::RELU>, GRU<16, false>, Dense<4, F::IDENTITY>>},
        {"fast_gru", chain<true, Shape<4>, GRU<3, true>>},
        {"ppo", chain<true, Shape<4>, Standardize, MLPWithLogStd>},
        {"sac", chain<true, Shape<4>, MLP<4, F::GELU, F::IDENTITY>, Squash>},
        {"td3", chain<true, Shape<4>, MLP<2, F::RELU, F::TANH>, TD3>},
        {"conv", chain<true, Shape<72>, Unflatten, Conv<4, 2, F::RELU, Norm::NONE>, Flatten>},
        {"norm", chain<true, Shape<72>, Unflatten, Conv<4, 2, F::RELU, Norm::BATCH_NORM>, Conv<2, 1, F::TANH, Norm::LAYER_NORM>,
                       Flatten, Dense<2, F::TANH>>},
        {"resnet", chain<false, Shape<6, 4, 3>, Block<3, 1>, MaxPool, Block<4, 2>, AvgPool>},
        {"agents", run<Agents, false, OneStep>},
        {"branches", run<Branches, false, Shape<6, 4, 3>, Shape<4>>},
    };
    return actors.at(arguments[1])(arguments[2]);
}
