# Buckets are rows of saved tables, so these functions may never change.
- op: HashBucket
  group: sparse
  summary: Hash integer ids into buckets.
  description: >
    The bucket is `(mix(mix(salt) ^ id) * num_buckets) >> 64`, with `id` and `salt` as 64-bit two's
    complement. `mix(z)` is the first output of SplitMix64 from the state `z`: modulo 2^64,
    `z += 0x9e3779b97f4a7c15`, `z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9`,
    `z = (z ^ z >> 27) * 0x94d049bb133111eb`, and then `z ^ z >> 31`. It is the same on every
    platform and in every release. It is not meant to withstand ids that were chosen to collide.
  attrs:
    T: index
    num_buckets: &num_buckets {type: int, doc: How many buckets there are.}
  inputs:
    ids: {type: T, doc: The ids. Their dtype does not affect their buckets.}
  options: &options
    salt:
      type: int
      default: 0
      doc: Selects an unrelated hash, so that features can share a table without sharing rows.
  outputs:
    buckets: {type: int64, doc: "The bucket of each id, from 0 up to `num_buckets`."}
  requires: [num_buckets > 0]
  facts: {apart: [...]}
  c:
    helpers: '#include "sparse/ow_hash.h"'
    main: ow_hash_ids(ow_call, buckets_tensor, ids_tensor, 1, num_buckets, salt);
  examples:
    - inputs: {ids: [0, 1, 2, -1]}
      options: {num_buckets: 1000}
      outputs: {buckets: [652, 34, 842, 179]}

- op: CrossHashBucket
  group: sparse
  summary: Hash combinations of ids into buckets.
  description: >
    Starting from `h = mix(salt)`, each feature in turn gives `h = mix(h ^ id)`, and the bucket is
    `(h * num_buckets) >> 64`. `mix` is that of `HashBucket`, which is the cross of one feature. The
    order of the features matters.
  attrs: {T: index, num_buckets: *num_buckets}
  inputs:
    features: {type: "list(T[...])", doc: "One tensor of ids for each feature, all of one shape."}
  options: *options
  outputs:
    buckets: {type: "int64[...]", doc: The bucket of the ids at each position.}
  requires: [num_buckets > 0]
  facts: {apart: [...]}
  c:
    helpers: '#include "sparse/ow_hash.h"'
    main: ow_hash_ids(ow_call, buckets_tensor, features, features_count, num_buckets, salt);
  examples:
    - inputs: {features: [[1, 2, 1], [2, 1, 2]]}
      options: {num_buckets: 1000}
      outputs: {buckets: [366, 319, 366]}

- op: StringHashBucket
  group: sparse
  summary: Hash strings into buckets.
  description: >
    The bucket is `(h * num_buckets) >> 64`. `h` is the 8-byte BLAKE2b digest of the string's UTF-8,
    read as little-endian, and BLAKE2b's salt is `salt` as 8 little-endian bytes of two's
    complement. It is the same on every platform and in every release, and differs from TensorFlow's
    hashes.
  attrs: {num_buckets: *num_buckets}
  inputs:
    strings: {type: "string[...]", doc: The strings.}
  options: *options
  outputs:
    buckets: {type: "int64[...]", doc: "The bucket of each string, from 0 up to `num_buckets`."}
  requires: [num_buckets > 0]
  facts: {apart: [...]}
  python: opwright.opdefs.sparse.hashing:string_hash_bucket
  examples:
    - inputs: {strings: [red, green, red]}
      options: {num_buckets: 1000}
      outputs: {buckets: [637, 907, 637]}
