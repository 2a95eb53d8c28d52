// Trains one of RLtools' agents on its own Pendulum. with_rltools.py gives the algorithm and settings as JOB_ macros.
//
// The argument is the seed. It prints the training's seconds and its calls of BLAS, and then answers each
// observation on stdin with the policy's torque, so that all libraries are scored on the same episodes.

// The order matters: without the first two, the layers silently use plain loops in place of BLAS.
#include <rl_tools/operations/cpu_mux.h>
#include <rl_tools/nn/optimizers/adam/instance/operations_generic.h>
#include <rl_tools/nn/operations_cpu_mux.h>
#include <rl_tools/nn/layers/sample_and_squash/operations_generic.h>
#include <rl_tools/nn/layers/standardize/operations_generic.h>
#include <rl_tools/nn/layers/td3_sampling/operations_generic.h>
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
#include <rl_tools/nn_models/mlp/operations_generic.h>
#include <rl_tools/nn_models/mlp_unconditional_stddev/operations_generic.h>
#include <rl_tools/nn_models/sequential/operations_generic.h>
#include <rl_tools/nn/optimizers/adam/operations_generic.h>
#if defined(JOB_SAC)
#include <rl_tools/rl/algorithms/sac/loop/core/operations_generic.h>
#elif defined(JOB_TD3)
#include <rl_tools/rl/algorithms/td3/loop/core/operations_generic.h>
#else
#include <rl_tools/rl/algorithms/ppo/loop/core/operations_generic.h>
#endif

#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace rlt = rl_tools;
using Device = rlt::devices::DEVICE_FACTORY<>;
using Index = Device::index_t;
using Types = rlt::numeric_types::Policy<float>;
using Random = Device::SPEC::RANDOM::ENGINE<>;
using Pendulum = rlt::rl::environments::Pendulum<rlt::rl::environments::pendulum::Specification<float, Index>>;

// scipy-openblas32 prefixes its symbols. Counting the calls on the way shows that BLAS is in use.
static long blas_calls;
extern "C" decltype(cblas_sgemm) scipy_cblas_sgemm;
extern "C" void cblas_sgemm(CBLAS_ORDER order, CBLAS_TRANSPOSE ta, CBLAS_TRANSPOSE tb, int m, int n, int k, float alpha,
                            const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc) {
    blas_calls++;
    scipy_cblas_sgemm(order, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

struct Adam : rlt::nn::optimizers::adam::DEFAULT_PARAMETERS_TENSORFLOW<Types> {
    static constexpr float ALPHA = JOB_lr;
};

template <typename Defaults> struct Common : Defaults {
    static constexpr Index N_ENVIRONMENTS = JOB_envs;
    static constexpr Index ACTOR_HIDDEN_DIM = JOB_width, CRITIC_HIDDEN_DIM = JOB_width;
    static constexpr Index ACTOR_NUM_LAYERS = JOB_layers, CRITIC_NUM_LAYERS = JOB_layers;
    static constexpr auto ACTOR_ACTIVATION_FUNCTION = rlt::nn::activation_functions::JOB_activation;
    static constexpr auto CRITIC_ACTIVATION_FUNCTION = ACTOR_ACTIVATION_FUNCTION;
    using OPTIMIZER_PARAMETERS = Adam;
    using ACTOR_OPTIMIZER_PARAMETERS = Adam;
    using CRITIC_OPTIMIZER_PARAMETERS = Adam;
    using ALPHA_OPTIMIZER_PARAMETERS = Adam;
};

#if defined(JOB_SAC) || defined(JOB_TD3)
template <typename Defaults> struct OffPolicy : Common<Defaults> {
    static constexpr Index STEP_LIMIT = JOB_steps, REPLAY_BUFFER_CAP = JOB_buffer_size;
    static constexpr Index N_WARMUP_STEPS = JOB_warmup;
    static constexpr Index N_WARMUP_STEPS_CRITIC = JOB_warmup, N_WARMUP_STEPS_ACTOR = JOB_warmup;
    static constexpr bool COLLECT_EPISODE_STATS = false;
};

template <typename Defaults> struct Update : Defaults {
    static_assert(JOB_envs == 1 && JOB_updates == 1, "the loop takes one update for each step");
    static constexpr Index ACTOR_BATCH_SIZE = JOB_batch_size, CRITIC_BATCH_SIZE = JOB_batch_size;
    static constexpr float GAMMA = JOB_gamma, ACTOR_POLYAK = 1 - JOB_tau, CRITIC_POLYAK = 1 - JOB_tau;
};
#endif

#if defined(JOB_SAC)
namespace algorithm = rlt::rl::algorithms::sac;
struct Settings : OffPolicy<algorithm::loop::core::DefaultParameters<Types, Index, Pendulum>> {
    struct SAC_PARAMETERS : Update<algorithm::DefaultParameters<Types, Index>> {
        static constexpr float ALPHA = JOB_alpha;
        static constexpr bool ADAPTIVE_ALPHA = JOB_learn_alpha;
    };
};
#elif defined(JOB_TD3)
namespace algorithm = rlt::rl::algorithms::td3;
struct Settings : OffPolicy<algorithm::loop::core::DefaultParameters<Types, Index, Pendulum>> {
    static constexpr float EXPLORATION_NOISE = JOB_noise;
    struct TD3_PARAMETERS : Update<algorithm::DefaultParameters<Types, Index>> {
        static constexpr Index ACTOR_TRAINING_INTERVAL = JOB_policy_delay;
        static constexpr Index ACTOR_TARGET_UPDATE_INTERVAL = JOB_policy_delay;
        static constexpr Index CRITIC_TARGET_UPDATE_INTERVAL = JOB_policy_delay;
        static constexpr float TARGET_NEXT_ACTION_NOISE_STD = JOB_target_noise;
        static constexpr float TARGET_NEXT_ACTION_NOISE_CLIP = JOB_target_noise_clip;
    };
};
#else
namespace algorithm = rlt::rl::algorithms::ppo;
struct Settings : Common<algorithm::loop::core::DefaultParameters<Types, Index, Pendulum>> {
    static constexpr Index ON_POLICY_RUNNER_STEPS_PER_ENV = JOB_rollout, DATASET_SIZE = JOB_rollout * JOB_envs;
    static constexpr Index STEP_LIMIT = JOB_steps / DATASET_SIZE, BATCH_SIZE = JOB_batch_size;
    struct PPO_PARAMETERS : algorithm::DefaultParameters<Types, Index, BATCH_SIZE> {
        static constexpr Index N_EPOCHS = JOB_epochs;
        static constexpr float GAMMA = JOB_gamma, LAMBDA = JOB_gae_lambda, EPSILON_CLIP = JOB_clip;
        static constexpr float ACTION_ENTROPY_COEFFICIENT = JOB_entropy, INITIAL_ACTION_STD = JOB_std;
    };
};
#endif

using Config = algorithm::loop::core::Config<Types, Index, Random, Pendulum, Settings>;

template <Index Size> using Row = rlt::Tensor<rlt::tensor::Specification<float, Index, rlt::tensor::Shape<Index, 1, Size>, false>>;

template <typename Actor> void serve(Device &device, Actor &actor, Random &random) {
    using Single = typename Actor::template CHANGE_BATCH_SIZE<Index, 1>;
    typename Single::template Buffer<> buffer;
    typename Single::template State<> state;
    rlt::malloc(device, buffer);
    rlt::malloc(device, state);
    Row<3> observation;
    Row<1> action;
    float *x = rlt::data(observation);
    while (std::scanf("%f %f %f", x, x + 1, x + 2) == 3) {
        rlt::evaluate_step(device, actor, observation, state, action, buffer, random, rlt::Mode<rlt::mode::Evaluation<>>{});
        std::printf("%.9g\n", Pendulum::Parameters::max_torque * *rlt::data(action));
        std::fflush(stdout);
    }
}

int main(int argc, char **argv) {
    Device device;
    static Config::State<Config> run;
    auto start = std::chrono::steady_clock::now();
    rlt::malloc(device, run);
    rlt::init(device, run, argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 0);
    // Counted here, since two of the loops would report their end one step late.
    for (Index i = 0; i < Settings::STEP_LIMIT; i++) {
        rlt::step(device, run);
    }
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::printf("%.4f seconds, %ld calls of BLAS\n", elapsed.count(), blas_calls);
    std::fflush(stdout);
    serve(device, rlt::get_actor(run), run.rng);
}
