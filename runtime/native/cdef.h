/* All that Python sees of the drivers. Both cffi and the compiler (through native.h) read this
 * file, so it includes nothing, and the types of ow_abi.h appear here as `int` and `void *`. */

#define OW_MAX_RANK 64
#define OW_MAX_THREADS 256

/* ---- The description of a call ---- */

typedef enum {
  OW_INPUT,
  OW_STATE,        /* an input that is updated in place */
  OW_OUTPUT,       /* contiguous, and allocated by the caller */
  OW_STATE_OUTPUT, /* the first state itself */
  OW_SIZED_OUTPUT  /* allocated by the body: its data pointer is that of an ow_sized_output */
} ow_role;

/* The layout of one tensor. A sized output has -1 for a rank or size that is left open. */
typedef struct {
  ow_role role;
  int dtype; /* an ow_dtype, or -1 for strings */
  int64_t itemsize, rank, size;
  const int64_t *shape;
  int64_t low, high; /* it lies within these byte offsets from its data pointer */
  int64_t period, run; /* and, unless `period` is 0, in the first `run` bytes of each period */
} ow_slot;

typedef enum {
  OW_SCALAR_INPUT, /* `integer` is the slot to read */
  OW_SCALAR_BOOL,
  OW_SCALAR_INT,
  OW_SCALAR_SIZE, /* an int that a copy of the call for other sizes replaces */
  OW_SCALAR_FLOAT,
  OW_SCALAR_STRING,
  OW_SCALAR_INTS, /* `integer` counts the items */
  OW_SCALAR_FLOATS,
  OW_SCALAR_LENGTH /* the size of axis 0 of slot `integer` */
} ow_scalar_kind;

/* Where one ow_value comes from. */
typedef struct {
  ow_scalar_kind kind;
  int64_t integer;
  double real;
  const void *items;
} ow_scalar;

/* A generated function and the scalars that it reads. */
typedef struct {
  const void *entry; /* an ow_entry, or NULL for none */
  int scalar_count;
  const ow_scalar *scalars;
} ow_function;

typedef struct ow_walk ow_walk;

/* One tensor of a nest's rule. */
typedef struct {
  int slot;
  bool is_used; /* or else the body gets NULL */
  bool has_leading;
  ow_function sizes;      /* of its named axes, as the body sees them; it has no entry */
  const int64_t *strides; /* in bytes, along the leading axes and then those; 0 where it repeats */
} ow_nest_operand;

typedef struct {
  ow_function leading; /* the sizes of the leading axes; a sparse update's first counts its ids */
  int operand_count;
  const ow_nest_operand *operands;
  int count_scalar; /* the scalar of the body that counts the leading positions, or -1 */
  int64_t lanes;    /* how many parts of one such position can be computed apart */
  bool is_whole;    /* the body must see them all at once */
  int ids_slot;     /* sparse updates, else -1 */
  bool checks_destinations; /* so it must run even if its outputs are empty */
} ow_nest;

/* All that is known about a call before its data is. It never changes, so threads may share it. */
typedef struct {
  int input_count, slot_count; /* inputs come first, and lists are flattened */
  const ow_slot *slots;
  const int64_t *starts; /* as in ow_frame */
  ow_function check;     /* `requires` */
  ow_function body;      /* none for a Python body, which the caller runs after the checks */
  const ow_walk *walk;   /* NULL unless the body is a kernel */
  const ow_nest *nest;   /* NULL unless it is a nest */
  int isa;               /* of the drivers that a body calls */
  bool has_state;
  bool use_locking;
  bool allows_overlap; /* the caller knows that no byte is shared where extents overlap */
  bool is_brief;       /* over in microseconds, and never waits */
} ow_call;

/* ---- Planning a kernel's walk ---- */

typedef struct {
  int slot;
  bool is_read, is_per_row;
  const int64_t *strides; /* in bytes, along each axis of the iteration; 0 where it repeats */
} ow_operand;

typedef struct {
  int isa;
  int rank, operand_count;
  const int64_t *shape;
  const ow_operand *operands;
  bool whole_rows;
  int64_t scratch_rows, cost;
  int ids_slot;      /* sparse updates, else -1 */
  int64_t row_count; /* the bound on those ids */
  int64_t temporary_bytes; /* fused loops: the scratch that each element of a tile needs */
} ow_iteration;

/* An output that repeats is summed, and one without elements is dropped. The result is for `free`,
 * and points to what `iteration` does. NULL when memory has run out. */
ow_walk *ow_plan_walk(const ow_slot *slots, const ow_iteration *iteration);
bool ow_walk_is_brief(const ow_walk *walk);
bool ow_walk_sums(const ow_walk *walk);
/* Whether a kernel checks every element first, as some do for integers alone. */
bool ow_can_fault(const ow_call *call);
void free(void *);

/* ---- Running ---- */

typedef enum {
  OW_OK,
  OW_CONDITION_FALSE, /* `index` is the condition, `position` the element */
  OW_ID_OUT_OF_RANGE, /* at `position` */
  OW_EXTENTS_OVERLAP,
  OW_KERNEL_FAULT, /* `index` holds the precheck's bits */
  OW_BODY_REFUSED, /* with `message` */
  OW_OUTPUT_UNSET, /* `index` is the slot that the body gave no storage */
  OW_OUTPUT_MISSHAPEN, /* `index` is the slot, and `message` says what the body gave it */
  OW_NO_MEMORY
} ow_status;

typedef struct {
  ow_status status;
  int64_t index, position;
  char message[512];
} ow_error;

/* After a call that succeeded, `data` is a buffer that is the caller's to release. */
typedef struct {
  void *data;
  int64_t bytes, rank, shape[OW_MAX_RANK];
} ow_sized_output;

/* Checks and runs a call, given one pointer per slot. Unless it returns OW_OK, nothing was
 * written and `error` says why. */
ow_status ow_run(const ow_call *call, char *const *data, ow_error *error);

/* The ow_exports that `_dispatch.bind` takes. */
const void *ow_get_exports(void);

/* A hold on the bytes of all the state of a call. ow_run takes its own. */
typedef struct ow_lock {
  const ow_call *call;
  char *const *data;
  struct ow_lock *next;
} ow_lock;

void ow_acquire(ow_lock *lock);
void ow_release(ow_lock *lock); /* does nothing to a lock that is not held */

/* ---- Plans ---- */

/* The operations of a stack machine that computes lengths. */
typedef enum {
  OW_SIZE_NUMBER, /* pushes `operand` */
  OW_SIZE_LENGTH, /* pushes the length of that location */
  /* These replace the top two by their result. */
  OW_SIZE_ADD, OW_SIZE_SUBTRACT, OW_SIZE_MULTIPLY, OW_SIZE_DIVIDE, OW_SIZE_MODULO,
  OW_SIZE_MIN, OW_SIZE_MAX, OW_SIZE_BROADCAST,
  /* These pop one, which must be so for C to run the step, */
  OW_SIZE_ZERO, OW_SIZE_NONZERO, OW_SIZE_NEGATIVE,
  /* or which becomes the size of axis 0 of the slot `operand`, or with -1 of the iteration. */
  OW_SIZE_SLOT
} ow_size_kind;

typedef struct {
  ow_size_kind kind;
  int64_t operand;
} ow_size_op;

#define OW_MAX_FUSED_OPERANDS 32
#define OW_MAX_MEMBERS 24

/* Where a fused kernel finds an operand: among the walk's, or else in a temporary. */
typedef struct {
  int operand;    /* of the walk, or -1 */
  int64_t offset; /* of the temporary, in bytes for each element of the tile */
  int64_t compute_size;
  int rounds_to; /* the 16-bit ow_dtype of a result that later members read, or -1 */
} ow_port;

/* One kernel of a fused group. */
typedef struct {
  const ow_call *call; /* as it would run alone */
  const int *slots;    /* for each of its inputs, the group's slot, or -1 for a member's result */
  int port_count;
  const ow_port *ports;
} ow_member;

/* Element-wise kernels that run as one step. */
typedef struct {
  const ow_member *members;
  int member_count;
  const void *entry; /* once it is compiled, the ow_entry of one loop that does all their work */
  double work;       /* that the members' own loops have done so far, in additions */
} ow_group;

typedef struct {
  const ow_call *call;    /* NULL for a step that only Python can run */
  const ow_size_op *code; /* finds the lengths of its resizable tensors, and checks its guards */
  int64_t code_length;
  ow_group *group; /* a fused step runs this in place of the call's body */
  int release_count;
  const int *locations; /* one for each slot of the call, then those that nothing later needs */
} ow_step;

/* Where one tensor of a run is. An output whose `data` is NULL gets a buffer from its step. */
typedef struct {
  char *data;
  int64_t length; /* of axis 0, of a resizable tensor. It outlasts the data */
  int64_t bytes;  /* of a buffer that is the run's to release, else -1 */
} ow_location;

/* It never changes. A run keeps its locations at the start of its arena. */
typedef struct {
  int64_t step_count, location_count, most_slots;
  const ow_step *steps;
  const char *const *constants; /* by location, or NULL */
  const int64_t *offsets;       /* by location: its place in the arena, or 0 for none */
} ow_plan;

/* ---- Threads, instruction sets and tables ---- */

void ow_set_thread_count(int count);
int ow_thread_count(void);

/* An OpenMP runtime's GOMP_parallel and omp_get_thread_num. */
typedef struct {
  void (*parallel)(void (*member)(void *), void *argument, unsigned threads, unsigned flags);
  int (*thread_number)(void);
} ow_team;

/* Until it is called with NULL, this thread's jobs run on `team` and not on the pool. */
void ow_borrow_team(const ow_team *team);

/* Instruction sets are numbered from 0, slowest first. NULL past the last that can run here. */
const char *ow_isa_name(int isa);
const void *ow_builtin_table(int isa);
int64_t ow_abi_version(void);
int64_t ow_table_version(const void *table);
const void *ow_find_entry(const void *table, const char *name);

void *dlopen(const char *path, int flags);
void *dlsym(void *library, const char *name);
char *dlerror(void);
