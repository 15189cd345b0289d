// Compiler.cmake preprocesses this with each compiler that it considers.
#include <version>

#if defined(__clang__) ? __clang_major__ < 16 : __GNUC__ < 12
#error "The compiler is too old"
#endif
#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE < 12
#error "Its standard library is too old"
#endif
