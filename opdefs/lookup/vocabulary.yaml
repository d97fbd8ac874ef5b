- op: ReadVocabulary
  group: lookup
  summary: Read a text file that has one key on each line.
  description: >
    The file is UTF-8, with or without a byte order mark, and lines end in LF, CRLF or CR. Spaces
    are part of a key. Empty lines at the end are ignored. One anywhere else is an error, as is a
    repeated key, because either would leave an id without a key.
  attrs:
    size: {type: int, doc: How many keys the file must have.}
  inputs:
    filename: {type: "string[]", doc: The file's path.}
  options:
    digest:
      type: string
      default: ""
      doc: If given, the SHA-256 that the keys must have, in hexadecimal, when they are joined by LF.
    verbatim:
      type: bool
      default: false
      doc: End lines only at LF, or at CRLF if every line does, so that a key can have a CR.
  outputs:
    keys: {type: "string[size]", doc: "The keys, in the file's order."}
  python: opwright.opdefs.lookup.vocabulary:read_vocabulary
  examples:
    - inputs: {filename: /dev/null}
      options: {size: 0}
      outputs: {keys: []}

- op: IndexVocabulary
  group: lookup
  summary: Build the table that `LookupVocabulary` searches.
  description: >
    The table holds numbers alone, so it can be a variable. Each row is the 16-byte BLAKE2b digest
    of a key's UTF-8, and then the key's position as 8 big-endian bytes. The rows are sorted.
  inputs:
    keys: {type: "string[n]", doc: The keys. One that is repeated has its first position.}
  outputs:
    table: {type: "uint8[n, 24]", doc: One row for each key.}
  python: opwright.opdefs.lookup.vocabulary:index_vocabulary
  examples:
    - inputs: {keys: [red]}
      outputs:
        table: &table
          - [200, 71, 74, 145, 74, 110, 39, 126, 134, 248, 31, 39, 220, 75, 47, 150, 0, 0, 0, 0, 0, 0, 0, 0]

- op: LookupVocabulary
  group: lookup
  summary: Find the positions of keys in a vocabulary.
  inputs:
    table: {type: "uint8[n, 24]", doc: The result of `IndexVocabulary`.}
    keys: {type: "string[...]", doc: The keys to find.}
  options:
    default_value: {type: int, default: -1, doc: "The id of an unknown key, if there are no buckets."}
    num_oov_buckets:
      type: int
      default: 0
      doc: If positive, an unknown key's id is `n` plus its `StringHashBucket` among this many.
  outputs:
    ids: {type: "int64[...]", doc: The id of each key.}
  requires: [num_oov_buckets >= 0]
  facts: {apart: [...]}
  python: opwright.opdefs.lookup.vocabulary:lookup_vocabulary
  examples:
    - inputs: {table: *table, keys: [green, red]}
      outputs: {ids: [-1, 0]}
    - inputs: {table: *table, keys: [green, red]}
      options: {num_oov_buckets: 1000}
      outputs: {ids: [908, 0]}
