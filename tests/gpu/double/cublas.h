// libcublas: a plain matmul of column-major matrices.
#pragma once

#include "gpus.h"

// A cuBLAS handle.
struct Blas {
    int gpu;
    Stream* stream;
};

// A matrix as the matmul sees it. If it is transposed, its rows are the stored columns.
template <class T> struct Operand {
    T* values;
    int rows, columns;
    // The distance from one stored column to the next.
    int leading_dimension;
    bool is_transposed;

    int stored_rows() const { return is_transposed ? columns : rows; }
    int stored_columns() const { return is_transposed ? rows : columns; }
    bool is_valid() const { return rows > 0 && columns > 0 && leading_dimension >= stored_rows(); }
    size_t bytes() const { return (size_t(leading_dimension) * (stored_columns() - 1) + stored_rows()) * sizeof(T); }

    T& at(size_t row, size_t column) const {
        return values[is_transposed ? row * leading_dimension + column : column * leading_dimension + row];
    }
};

// `c = alpha a b + beta c`.
template <class T> void multiply(T alpha, Operand<const T> a, Operand<const T> b, T beta, Operand<T> c) {
    for (int column = 0; column < c.columns; column++) {
        for (int row = 0; row < c.rows; row++) {
            double sum = 0;
            for (int i = 0; i < a.columns; i++) sum += double(a.at(row, i)) * b.at(i, column);
            // With a `beta` of zero, `c` is not read, so it may hold NaN.
            T kept = beta == 0 ? 0 : beta * c.at(row, column);
            c.at(row, column) = alpha * sum + kept;
        }
    }
}

template <class T>
int gemm(Blas* blas, int transpose_a, int transpose_b, int m, int n, int k, const T* alpha, const T* a_values, int lda,
         const T* b_values, int ldb, const T* beta, T* c_values, int ldc) {
    if (blas->gpu != current_gpu) return fault("gemm: the handle's GPU is not the current one");
    Operand<const T> a = {a_values, m, k, lda, transpose_a != 0};
    Operand<const T> b = {b_values, k, n, ldb, transpose_b != 0};
    Operand<T> c = {c_values, m, n, ldc, false};
    if (!a.is_valid() || !b.is_valid() || !c.is_valid()) return fault("gemm: a size is invalid");

    std::vector<Access> accesses = {{a.values, a.bytes(), false}, {b.values, b.bytes(), false}, {c.values, c.bytes(), true}};
    return submit("gemm", blas->stream, accesses, MayUse::OWN_GPU, [&]() -> Problem {
        multiply(*alpha, a, b, *beta, c);
        return nullptr;
    });
}

API int cublasCreate_v2(Blas** blas) { return answer(blas, new Blas{current_gpu, nullptr}); }

API int cublasSetStream_v2(Blas* blas, Stream* stream) {
    blas->stream = stream;
    return OK;
}

API int cublasDestroy_v2(Blas* blas) {
    delete blas;
    return OK;
}

#define GEMM(name, T) \
    API int name(Blas* blas, int transpose_a, int transpose_b, int m, int n, int k, const T* alpha, const T* a, \
                 int lda, const T* b, int ldb, const T* beta, T* c, int ldc) { \
        return gemm(blas, transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc); \
    }

GEMM(cublasSgemm_v2, float)
GEMM(cublasDgemm_v2, double)

// The matmul that CuPy calls. All three matrices have the type of the first.
API int cublasGemmEx(Blas* blas, int transpose_a, int transpose_b, int m, int n, int k, void* alpha, void* a, int type,
                     int lda, void* b, int, int ldb, void* beta, void* c, int, int ldc) {
    const int FLOAT = 0, DOUBLE = 1;
    if (type == FLOAT) {
        return gemm(blas, transpose_a, transpose_b, m, n, k, (float*)alpha, (float*)a, lda, (float*)b, ldb,
                    (float*)beta, (float*)c, ldc);
    }
    if (type == DOUBLE) {
        return gemm(blas, transpose_a, transpose_b, m, n, k, (double*)alpha, (double*)a, lda, (double*)b, ldb,
                    (double*)beta, (double*)c, ldc);
    }
    return fault("gemm: the type is unknown");
}
