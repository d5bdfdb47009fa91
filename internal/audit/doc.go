// Package audit keeps hash-chained, signed logs of what the mesh decided and
// did, copies of other processes' logs, and exports that verify offline.
//
// # Format
//
// A log is a directory with the file head.json and segments named
// 00000001.jsonl, 00000002.jsonl and so on. A segment is lines of JSON, each of
// at most 48 KiB, with no space between tokens, and ending in "\n":
//
//	{"seq":7,"time":"2026-05-04T10:00:00.25Z","event":"granted",...,"hash":"HASH"}
//
// Those three members come first and hash comes last. seq counts every line of
// the log from 1, and time is RFC 3339 in UTC. A line's body is its bytes before
// `,"hash":"`. HASH is the SHA-256 of the previous line's HASH, as 64 characters,
// and then the body. Before the first line stands a HASH of 64 zeros. Hashes, keys
// and signatures are in lower-case hexadecimal.
//
// A line is a [Record], with its empty fields left out, or a checkpoint:
//
//	{"seq":8,"time":"...","event":"checkpoint","format":1,"log":"gateway",
//	 "public_key":"KEY","first":1,"prev":"HASH","sig":"SIG","hash":"HASH"}
//
// prev repeats the previous line's hash, so a checkpoint can be checked alone. SIG
// is KEY's Ed25519 signature of "irca audit checkpoint\n" and then the line's bytes
// before `,"sig":"`. Through prev it covers every earlier line. first says that
// the lines before that sequence number were pruned. A later format will keep the
// members up to format, prev and the rule for hash, so that a reader can tell a
// newer log, which it refuses, from a damaged one.
//
// Each segment starts with a checkpoint. A log also writes one when it is opened
// or closed, at the end of a segment, before pruning, after 1,024 records, and
// within about two seconds of any record. A last line without "\n" is unfinished,
// and is not part of the log.
//
// head.json is a copy of a recent checkpoint, written after that is on the disk. The
// log must contain this line, and must start no later than its first.
//
// A [Mirror] has the same lines, divided into segments of its own, which are numbered
// without a gap. It cannot sign, so a second line in its head.json takes the
// place of first:
//
//	{"mirror":true,"oldest_segment":3}
//
// Beside a segment there may be an index, as 00000001.index, by which [Records] passes
// over lines. It is no part of the log, and may be removed. It is an array of entries, each
// about the block of lines that follows the previous one's: six little-endian 64-bit numbers
// (the version, 1; the block's end; its number of lines; its earliest and latest Unix
// second; the CRC-32C of the 80 bytes before its end), a Bloom filter of 4,096 bytes
// over its string values, and the CRC-32C of all that, in 64 bits. Readers stop at the first
// entry that is unsound or of another version, and use none if the last does not fit the
// segment. [Verify] holds those that they would use against the lines.
//
// An export is the lines of logs between marks. The last mark counts the lines before it:
//
//	{"export":"start","format":1}
//	{"export":"log","dir":"audit","head":"the content of head.json"}
//	{"export":"segment","segment":1}
//	...
//	{"export":"end","lines":1234}
//
// A log whose mark has "excerpt":true lacks segments at its start or its end. In
// the second case its head is the checkpoint that started the next segment.
//
// # What is trusted
//
// Without the private key, nobody can change, remove or reorder a line up to
// [Summary.Signed] and keep the checkpoint there. Someone who can write to the
// directory can still do the following, unseen by [Verify]:
//
//   - rewrite or cut what comes after the checkpoint in head.json, normally the last two seconds,
//     and in a mirror of a busy gateway the last minute;
//   - cut the log back to an earlier checkpoint and copy that line to head.json;
//   - remove old segments and add a mirror's line to head.json, which shows only in [Summary.Mirror];
//   - write a whole new log, with the private key if it is on the same host, or
//     with any key if the verifier does not bring the public one.
//
// The same goes for an export, from which a whole log can also be left out. The
// defence is a mirror on another host: what was shipped stays, and a source that
// later tells another story shows there as a fork. A source can still fall silent,
// or send so much that its old records pass the mirror's size limit.
//
// Verify also reports what no person did: records that a source pruned before it
// shipped them, and a hole that a file system leaves in the middle of a segment
// when the power fails.
package audit
