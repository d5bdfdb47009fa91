package audit

// The events that keep a signed catalogue. The SchemaDigest of both is the catalogue's digest.
const (
	Listed Event = "listed" // Detail is up to ListedEntries of its entries, with spaces between them
	Signed Event = "signed" // Detail is the key and the signature in base64, and the boot, likewise
)

// ListedEntries is how many entries of a catalogue fit in a record.
const ListedEntries = maxDetail / (len("prompt:sha256: ") + 64)
