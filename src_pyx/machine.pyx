"""What this processor and this build support."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__)
    /* The builtin also checks that the operating system saves the wide registers. */
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define RUNS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define RUNS_AVX512 (RUNS_AVX2 && HAS("avx512f") && HAS("avx512vl") && HAS("avx512bw") \
                         && HAS("avx512dq") && HAS("avx512cd"))

    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #define omp_get_max_threads() 1
    #endif
    """
    bint RUNS_AVX2, RUNS_AVX512, HAS_OPENMP
    int omp_get_max_threads()


def instruction_sets():
    """The builds that this processor can run, slowest first."""
    runs = {"baseline": True, "avx2": RUNS_AVX2, "avx512": RUNS_AVX512}
    return [name for name in runs if runs[name]]


def has_openmp():
    return HAS_OPENMP


def openmp_threads():
    return omp_get_max_threads()
