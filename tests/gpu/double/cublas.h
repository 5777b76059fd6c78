// libcublas: a plain column-major product.
#pragma once

#include "gpus.h"

struct Blas {
    int gpu;
    Stream* stream;
};

template <class T>
int gemm(Blas* blas, int turn_a, int turn_b, int m, int n, int k, const T* alpha, const T* a, int lda, const T* b,
         int ldb, const T* beta, T* c, int ldc) {
    if (blas->gpu != current_gpu) return fault("gemm: the handle's GPU is not the current one");
    if (std::min({m, n, k}) < 1 || lda < (turn_a ? k : m) || ldb < (turn_b ? n : k) || ldc < m) return fault("gemm: a size is invalid");
    auto bytes = [](size_t leading, int rows, int columns) { return (leading * (columns - 1) + rows) * sizeof(T); };
    std::vector<Access> accesses = {{a, turn_a ? bytes(lda, k, m) : bytes(lda, m, k), false},
                                    {b, turn_b ? bytes(ldb, n, k) : bytes(ldb, k, n), false},
                                    {c, bytes(ldc, m, n), true}};
    return submit("gemm", blas->stream, accesses, [&]() -> const char* {
        for (size_t column = 0; column < size_t(n); column++) {
            for (size_t row = 0; row < size_t(m); row++) {
                double sum = 0;
                for (size_t at = 0; at < size_t(k); at++) {
                    sum += double(a[turn_a ? row * lda + at : at * lda + row]) * b[turn_b ? at * ldb + column : column * ldb + at];
                }
                T& result = c[column * ldc + row];
                result = *alpha * sum + (*beta ? *beta * result : 0);
            }
        }
        return nullptr;
    });
}

API int cublasCreate_v2(Blas** blas) { return *blas = new Blas{current_gpu, nullptr}, OK; }
API int cublasSetStream_v2(Blas* blas, Stream* stream) { return blas->stream = stream, OK; }

#define GEMM(name, T) \
    API int name(Blas* blas, int turn_a, int turn_b, int m, int n, int k, const T* alpha, const T* a, int lda, \
                 const T* b, int ldb, const T* beta, T* c, int ldc) { \
        return gemm(blas, turn_a, turn_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc); \
    }

GEMM(cublasSgemm_v2, float)
GEMM(cublasDgemm_v2, double)

// CuPy's product. Its types are 0 for float and 1 for double.
API int cublasGemmEx(Blas* blas, int turn_a, int turn_b, int m, int n, int k, void* alpha, void* a, int type, int lda,
                     void* b, int, int ldb, void* beta, void* c, int, int ldc) {
    auto multiply = [&](auto zero) {
        using P = decltype(zero)*;
        return gemm(blas, turn_a, turn_b, m, n, k, P(alpha), P(a), lda, P(b), ldb, P(beta), P(c), ldc);
    };
    return type == 0 ? multiply(0.f) : type == 1 ? multiply(0.) : fault("gemm: the type is unknown");
}

API int cublasDestroy_v2(Blas* blas) { return delete blas, OK; }
