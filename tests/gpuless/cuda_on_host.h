// Enough of CUDA to run a kernel on the host under g++.
//
// Blocks run one after another. Each thread of a block is a fibre that runs until it reaches a barrier, and odd
// blocks take their threads in reverse order, so a missing barrier gives a wrong answer. Every View and every
// fixed-size array is bounds-checked, and a barrier that some threads never reach is reported.
#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __host__
#define __constant__ static const
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

struct dim3 { unsigned x, y, z; };
struct int2 { int x, y; };
struct int3 { int x, y, z; };
struct alignas(16) int4 { int x, y, z, w; };
struct uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct float2 { float x, y; };
struct float3 { float x, y, z; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(4) uchar4 { unsigned char x, y, z, w; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

namespace host {

enum State { READY, AT_BLOCK_BARRIER, AT_WARP_BARRIER, DONE };
struct Fibre { jmp_buf resume; State state; unsigned mask; unsigned long long offered, seen[32]; dim3 index; };

constexpr size_t STACK_BYTES = 128 * 1024;
static Fibre fibres[1024];
static int created, current, threads;
static jmp_buf scheduler;
static std::function<void()> body;
static std::string failure;

inline void pause(State state) {
    fibres[current].state = state;
    if (!_setjmp(fibres[current].resume)) _longjmp(scheduler, 1);
}

// A fibre waits here between threads, and after a failure.
static jmp_buf idle[1024];
inline void fibre_main() {
    if (!_setjmp(idle[current])) _longjmp(scheduler, 1);
    body();
    fibres[current].state = DONE;
    _longjmp(scheduler, 1);
}

[[noreturn]] inline void fail(const std::string& what) {
    char where[96];
    snprintf(where, sizeof where, " in block (%u, %u, %u), thread (%u, %u, %u)", blockIdx.x, blockIdx.y, blockIdx.z,
             threadIdx.x, threadIdx.y, threadIdx.z);
    failure = what + where;
    _longjmp(scheduler, 1);
}

__attribute__((noinline)) inline void create_fibre(int rank) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&context, fibre_main, 0);
    current = rank;
    if (!_setjmp(scheduler)) setcontext(&context);
}

__attribute__((noinline)) inline void resume(int rank, bool fresh) {
    current = rank;
    threadIdx = fibres[rank].index;
    if (!_setjmp(scheduler)) _longjmp(fresh ? idle[rank] : fibres[rank].resume, 1);
}

// Lets go of the lanes that wait with `rank`, if all that it named have arrived or ended.
inline bool release_warp(int rank) {
    const int first = rank / 32 * 32, lanes = std::min(32, threads - first);
    const unsigned mask = fibres[rank].mask;
    unsigned long long offered[32];
    for (int lane = 0; lane < 32; ++lane) {
        const Fibre& other = fibres[first + lane];
        const bool named = lane < lanes && (mask >> lane & 1) && other.state != DONE;
        if (named && (other.state != AT_WARP_BARRIER || other.mask != mask)) return false;
        offered[lane] = named ? other.offered : 0xdeadbeefdeadbeefull;
    }
    for (int lane = 0; lane < lanes; ++lane) {
        Fibre& other = fibres[first + lane];
        if (!(mask >> lane & 1) || other.state == DONE) continue;
        memcpy(other.seen, offered, sizeof offered);
        other.state = READY;
    }
    return true;
}

inline void run_block(bool reversed) {
    for (int rank = 0; rank < threads; ++rank) fibres[rank].state = READY;
    for (bool fresh = true;; fresh = false) {
        for (int i = 0; i < threads; ++i) {
            const int rank = reversed ? threads - 1 - i : i;
            if (fibres[rank].state == READY) resume(rank, fresh);
            if (!failure.empty()) return;
        }
        int count[4] = {};
        for (int rank = 0; rank < threads; ++rank) {
            if (fibres[rank].state == AT_WARP_BARRIER) release_warp(rank);
            ++count[fibres[rank].state];
        }
        if (count[DONE] == threads) return;
        if (count[READY]) continue;
        if (count[AT_WARP_BARRIER]) { failure = "a warp waits for lanes that never arrive"; return; }
        unsigned long long votes = 0;
        for (int rank = 0; rank < threads; ++rank) votes += fibres[rank].state != DONE && fibres[rank].offered;
        for (int rank = 0; rank < threads; ++rank) {
            fibres[rank].seen[0] = votes;
            if (fibres[rank].state != DONE) fibres[rank].state = READY;
        }
    }
}

inline const char* run_grid(const unsigned* sizes, std::function<void()> kernel) {
    gridDim = {sizes[0], sizes[1], sizes[2]};
    blockDim = {sizes[3], sizes[4], sizes[5]};
    threads = blockDim.x * blockDim.y * blockDim.z;
    body = kernel, failure.clear();
    for (; created < threads; ++created) create_fibre(created);
    for (unsigned r = 0; r < unsigned(threads); ++r)
        fibres[r].index = {r % blockDim.x, r / blockDim.x % blockDim.y, r / (blockDim.x * blockDim.y)};
    unsigned serial = 0;
    for (unsigned z = 0; z < gridDim.z; ++z)
        for (unsigned y = 0; y < gridDim.y; ++y)
            for (unsigned x = 0; x < gridDim.x && failure.empty(); ++x) blockIdx = {x, y, z}, run_block(serial++ % 2);
    return failure.c_str();
}

inline int lane() { return current % 32; }

// Offers `value` to the lanes in `mask`, and gives back what each of them offered.
template <typename T>
const unsigned long long* exchange(unsigned mask, T value) {
    if (!(mask >> lane() & 1)) fail("a lane is missing from its own mask");
    fibres[current].mask = mask, fibres[current].offered = 0;
    memcpy(&fibres[current].offered, &value, sizeof value);
    pause(AT_WARP_BARRIER);
    return fibres[current].seen;
}

template <typename T>
T from_lane(unsigned mask, T value, int source) {
    const unsigned long long* seen = exchange(mask, value);
    memcpy(&value, seen + source, sizeof value);
    return value;
}

template <typename T>
unsigned lanes_offering(unsigned mask, T value, T wanted) {
    const unsigned long long* seen = exchange(mask, value);
    unsigned long long bits = 0;
    memcpy(&bits, &wanted, sizeof wanted);
    unsigned lanes = 0;
    for (int i = 0; i < 32; ++i) lanes |= unsigned(seen[i] == bits) << i;
    return lanes;
}

template <typename T, typename F>
T reduce(unsigned mask, T value, F combine) {
    const unsigned long long* seen = exchange(mask, value);
    for (int i = 0; i < 32; ++i)
        if (i != lane() && seen[i] != 0xdeadbeefdeadbeefull) value = combine(value, T(seen[i]));
    return value;
}

template <typename T, typename F>
T update(T* address, F change) {
    const T old = *address;
    *address = change(old);
    return old;
}

template <typename T> struct Same { using type = T; };

}  // namespace host

#define CHECK_INDEX(index, extent) \
    if ((index) < 0 || (index) >= (extent)) host::fail("index " + std::to_string(index) + " is outside 0.." + std::to_string(extent))

// Called by -fsanitize=bounds.
extern "C" void __ubsan_handle_out_of_bounds(void* place, void*) {
    struct Place { const char* file; unsigned line; }* at = (Place*)place;
    host::fail(std::string("an index is outside its array at ") + at->file + ":" + std::to_string(at->line));
}

inline int __syncthreads_count(int vote) {
    host::fibres[host::current].offered = vote != 0;
    host::pause(host::AT_BLOCK_BARRIER);
    return host::fibres[host::current].seen[0];
}
inline void __syncthreads() { __syncthreads_count(0); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { host::exchange(mask, 0); }
inline void __threadfence() {}
inline void __threadfence_block() {}

template <typename T> T __shfl_sync(unsigned m, T v, int from, int width = 32) {
    return host::from_lane(m, v, host::lane() / width * width + (from & (width - 1)));
}
template <typename T> T __shfl_xor_sync(unsigned m, T v, int bits) { return host::from_lane(m, v, host::lane() ^ bits); }
template <typename T> T __shfl_down_sync(unsigned m, T v, int by) {
    return host::from_lane(m, v, host::lane() + by < 32 ? host::lane() + by : host::lane());
}
template <typename T> T __shfl_up_sync(unsigned m, T v, int by) {
    return host::from_lane(m, v, host::lane() >= by ? host::lane() - by : host::lane());
}
inline unsigned __ballot_sync(unsigned m, int vote) { return host::lanes_offering(m, int(vote != 0), 1); }
inline int __any_sync(unsigned m, int vote) { return __ballot_sync(m, vote) != 0; }
inline int __all_sync(unsigned m, int vote) { return __ballot_sync(m, !vote) == 0; }
template <typename T> unsigned __match_any_sync(unsigned m, T v) { return host::lanes_offering(m, v, v); }

template <typename A, typename B> std::common_type_t<A, B> min(A a, B b) { return b < a ? b : a; }
template <typename A, typename B> std::common_type_t<A, B> max(A a, B b) { return a < b ? b : a; }
using std::abs;
using std::isfinite;
using std::isnan;

template <typename T> T __reduce_add_sync(unsigned m, T v) { return host::reduce(m, v, [](T a, T b) { return a + b; }); }
template <typename T> T __reduce_min_sync(unsigned m, T v) { return host::reduce(m, v, min<T, T>); }
template <typename T> T __reduce_max_sync(unsigned m, T v) { return host::reduce(m, v, max<T, T>); }

// Integer atomics only: floating-point ones would make a run unrepeatable.
#define ATOMIC(name, expression)                                       \
    template <typename T> T name(T* address, typename host::Same<T>::type v) { \
        static_assert(std::is_integral_v<T>);                          \
        return host::update(address, [&](T old) { return expression; }); \
    }
ATOMIC(atomicAdd, old + v)
ATOMIC(atomicSub, old - v)
ATOMIC(atomicMin, min(old, v))
ATOMIC(atomicMax, max(old, v))
ATOMIC(atomicOr, old | v)
ATOMIC(atomicAnd, old & v)
ATOMIC(atomicExch, v)
template <typename T> T atomicCAS(T* address, typename host::Same<T>::type expected, typename host::Same<T>::type v) {
    return host::update(address, [&](T old) { return old == expected ? v : old; });
}

template <typename T> T __ldg(const T* address) { return *address; }
inline int __popc(unsigned v) { return __builtin_popcount(v); }
inline int __popcll(unsigned long long v) { return __builtin_popcountll(v); }
inline int __ffs(int v) { return __builtin_ffs(v); }
inline int __ffsll(long long v) { return __builtin_ffsll(v); }
inline int __clz(int v) { return v ? __builtin_clz(v) : 32; }
inline int __float2int_rn(float v) { return int(lrintf(v)); }
inline int __float_as_int(float v) { int bits; memcpy(&bits, &v, 4); return bits; }
inline float __int_as_float(int bits) { float v; memcpy(&v, &bits, 4); return v; }
inline float rsqrtf(float v) { return 1 / sqrtf(v); }
inline double rsqrt(double v) { return 1 / sqrt(v); }

// A kernel's parameters in NumPy's words ("u1[3] i4 ..."), and a call from an array of pointers to them.
template <typename T, int N> struct View;
namespace host {

template <typename T> struct Code {
    static std::string text() {
        const char* kind = std::is_same_v<T, bool> ? "b" : std::is_floating_point_v<T> ? "f" : std::is_signed_v<T> ? "i" : "u";
        return kind + std::to_string(sizeof(T));
    }
};
template <typename T, int N> struct Code<View<T, N>> {
    static std::string text() { return Code<std::remove_cv_t<T>>::text() + "[" + std::to_string(N) + "]"; }
};

template <typename... A>
const char* signature(void (*)(A...)) {
    static const std::string text = ((Code<A>::text() + " ") + ...);
    return text.c_str();
}

template <typename... A, size_t... I>
void call(void (*kernel)(A...), void** args, std::index_sequence<I...>) { kernel(*(A*)args[I]...); }

template <typename... A>
const char* launch(void (*kernel)(A...), const unsigned* sizes, void** args) {
    return run_grid(sizes, [=] { call(kernel, args, std::index_sequence_for<A...>()); });
}

}  // namespace host
