// What all kernels share. A buffer holds under 2^31 values, so `unsigned` indexes it.
// No kernel uses atomics: sums have a fixed order, and a seed fixes every bit.

typedef unsigned char u8;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define LANE (threadIdx.x % WARP)

// Loops that share out `count` items among the grid's threads, its warps, or one warp's lanes.
#define EACH_THREAD(i, count) for (unsigned i = THREAD; i < (count); i += gridDim.x * blockDim.x)
#define EACH_WARP(i, count) for (unsigned i = THREAD / WARP; i < (count); i += gridDim.x * blockDim.x / WARP)
#define EACH_LANE(i, count) for (unsigned i = LANE; i < (count); i += WARP)

const unsigned ALL_LANES = 0xffffffffu;

// The sum over a warp, in every lane.
template <class S> __device__ S warp_sum(S value) {
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

// The sum over a block of BLOCK threads, in every thread.
__device__ double block_sum(double value) {
    __shared__ double sums[BLOCK / WARP];
    value = warp_sum(value);
    if (LANE == 0) sums[threadIdx.x / WARP] = value;
    __syncthreads();
    double total = 0;
    for (unsigned warp = 0; warp < BLOCK / WARP; warp++) total += sums[warp];
    // The next call overwrites `sums`.
    __syncthreads();
    return total;
}

// A dropout mask, with the same bits as on the CPU.
#define MASK_PARAMETERS unsigned key_low, unsigned key_high, unsigned threshold, unsigned period, double kept_scale
#define MASK_AT(position) (mix(mix((position) % period ^ key_low) ^ key_high) >= threshold ? T(kept_scale) : T(0))

__device__ unsigned mix(unsigned bits) {
    bits = (bits ^ bits >> 16) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    return bits ^ bits >> 16;
}
