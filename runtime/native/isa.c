/* Which instruction sets this processor runs, and the tables built for them. */
#include "isa.h"

#include <string.h>

extern const ow_table ow_table_baseline;
extern const ow_routines ow_routines_baseline;

static bool always(void) { return true; }

#ifdef OW_HAVE_AVX2
#include <cpuid.h>

extern const ow_table ow_table_avx2;
extern const ow_routines ow_routines_avx2;

static bool has_avx2(void) {
  unsigned eax, ebx, ecx, edx; /* older compilers have no name for F16C in the builtin */
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
#endif

#ifdef OW_HAVE_AVX512
extern const ow_table ow_table_avx512;
extern const ow_routines ow_routines_avx512;

/* The builtin also checks that the operating system saves the wide registers and the masks. */
static bool has_avx512(void) {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}
#endif

static const struct {
  const char *name;
  bool (*is_supported)(void);
  const ow_table *table;
  const ow_routines *routines;
} isas[] = {
    {"baseline", always, &ow_table_baseline, &ow_routines_baseline},
#ifdef OW_HAVE_AVX2
    {"avx2", has_avx2, &ow_table_avx2, &ow_routines_avx2},
#endif
#ifdef OW_HAVE_AVX512
    {"avx512", has_avx512, &ow_table_avx512, &ow_routines_avx512},
#endif
};

const char *ow_isa_name(int isa) {
  return (size_t)isa < sizeof isas / sizeof *isas && isas[isa].is_supported() ? isas[isa].name
                                                                              : NULL;
}

const void *ow_builtin_table(int isa) { return isas[isa].table; }

const ow_routines *ow_isa_routines(int isa) { return isas[isa].routines; }

int64_t ow_abi_version(void) { return OW_ABI_VERSION; }

int64_t ow_table_version(const void *table) { return ((const ow_table *)table)->abi_version; }

const void *ow_find_entry(const void *table, const char *name) {
  for (const ow_entry *const *unit = ((const ow_table *)table)->units; *unit; unit++)
    for (const ow_entry *entry = *unit; entry->name; entry++)
      if (strcmp(entry->name, name) == 0) return entry;
  return NULL;
}
