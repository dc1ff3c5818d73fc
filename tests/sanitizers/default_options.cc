// What the sanitizers cannot judge, because the toolchain's libraries are not instrumented.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)

// Protobuf's headers mark the spare room of a repeated field, and its library fills that room
// without taking the marks away. No other container here has any.
extern "C" const char* __asan_default_options() { return "detect_container_overflow=0"; }

// OpenSSL orders its threads with atomics of its own.
extern "C" const char* __tsan_default_suppressions() { return "called_from_lib:libcrypto.so\n"; }

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
