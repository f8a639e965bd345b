// What every kernel shares. NVRTC brings no headers, so this includes none.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr u32 FULL_WARP = 0xffffffffu;

// The host build of the tests checks every index.
#ifndef CHECK_INDEX
#define CHECK_INDEX(index, extent)
#endif

// A C-contiguous array, passed by value. The launcher packs one for each array argument.
template <typename T, int N>
struct View {
    T* data;
    int shape[N];

    template <typename... Index>
    __device__ __forceinline__ T& operator()(Index... index) const {
        static_assert(sizeof...(Index) == N, "one index an axis");
        const int at[] = {int(index)...};
        i64 offset = 0;
#pragma unroll
        for (int axis = 0; axis < N; ++axis) {
            CHECK_INDEX(at[axis], shape[axis]);
            offset = offset * shape[axis] + at[axis];
        }
        return data[offset];
    }
};

template <typename T>
__device__ __forceinline__ T clamp(T value, T low, T high) {
    return min(max(value, low), high);
}

// This thread's place in the whole grid.
__device__ __forceinline__ int global_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ int global_y() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ __forceinline__ int global_z() { return blockIdx.z * blockDim.z + threadIdx.z; }

// This thread's place in its block, and the block's size.
__device__ __forceinline__ int thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ int block_size() { return blockDim.x * blockDim.y * blockDim.z; }

// Signed 64-bit atomic addition, which CUDA has only for unsigned words.
__device__ __forceinline__ void atomic_add(i64& total, i64 value) { atomicAdd((u64*)&total, (u64)value); }

// The sum over a whole warp, in every lane.
template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(FULL_WARP, value, distance);
    return value;
}

// Lock-free union-find. Links only ever point to a smaller index, so the roots do not depend on the threads' order.
__device__ __forceinline__ int root_of(View<int, 1> parents, int node) {
    for (int above; (above = *(volatile int*)&parents(node)) != node;) node = above;
    return node;
}

__device__ __forceinline__ void link(View<int, 1> parents, int a, int b) {
    while (true) {
        a = root_of(parents, a), b = root_of(parents, b);
        if (a == b) return;
        const int high = max(a, b), low = min(a, b);
        const int before = atomicMin(&parents(high), low);
        if (before == high) return;
        a = before, b = low;  // another thread linked `high` first: join what it was linked to
    }
}
