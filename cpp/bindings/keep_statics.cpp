// A daemon thread may still be computing while the process exits, so the modules' static tables must never
// be destroyed. The linker sends their registration here.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" int __wrap___cxa_atexit(void (*)(void*), void*, void*) { return 0; }
