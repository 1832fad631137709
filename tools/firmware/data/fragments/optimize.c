/* Arduino cores compile with -Os, and a library cannot set flags. The decoder runs in real time. */
#if defined __OPTIMIZE_SIZE__ && defined __GNUC__ && !defined __clang__
#pragma GCC optimize("O2")
#endif

