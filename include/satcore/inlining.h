/* Keeps a short usual path in its caller, and a long rare one out of it. */
#ifndef SATCORE_INLINING_H
#define SATCORE_INLINING_H

#if defined(_MSC_VER) || defined(SAT_AS_MSVC) /* the latter lets Clang check this branch */
#undef __forceinline /* MinGW's headers hide the keyword behind a macro that says extern */
#define SAT_HOT static __forceinline
#define SAT_COLD static __declspec(noinline)
#define SAT_RARELY(condition) (condition)
#define SAT_PREFETCH(address) ((void)(address))
#else
#define SAT_HOT static inline __attribute__((always_inline))
#define SAT_COLD static __attribute__((noinline, unused))
#define SAT_RARELY(condition) __builtin_expect(!!(condition), 0)
#define SAT_PREFETCH(address) __builtin_prefetch(address)
#endif

#endif
