package search

import "strings"

// isStopWord reports whether word says nothing of what a tool does. On a small
// mesh such a word can be rare, and BM25 would take it for a telling one.
func isStopWord(word string) bool {
	switch word {
	case "a", "an", "the", "this", "that", "these", "those", "some", "any",
		"i", "me", "my", "we", "us", "our", "you", "your", "it", "its", "they", "them", "their",
		"am", "is", "are", "was", "were", "be", "been", "do", "does", "did", "have", "has", "had",
		"can", "could", "will", "would", "should", "please", "want", "need", "like", "help",
		"what", "which", "who", "how", "when", "where", "there",
		"and", "or", "but", "if", "so", "as", "also",
		"about", "at", "by", "for", "from", "in", "into", "of", "on", "to", "with",
		"s", "t", "m", "d", "ll", "re", "ve": // what follows an apostrophe
		return true
	}
	return false
}

// The verbs that tools and intents use most, by what they do.
var (
	verbsOfReading = termsOf("get fetch list show find search read retrieve return look view check")
	commonVerbs    = []termSet{verbsOfReading, termsOf("create new"), termsOf("update edit change set modify"), termsOf("delete remove cancel drop")}
)

// vagueNouns could be asked of any tool.
var vagueNouns = termsOf("information info details data")

func termsOf(text string) termSet { return setOf(appendTerms(nil, words(text))) }

// synonyms returns the verbs that do what t does, if it is a common one.
func synonyms(t term) termSet {
	for _, verbs := range commonVerbs {
		if verbs.has(t) {
			return verbs
		}
	}
	return nil
}

// minStem keeps short words such as "bus" and "ping" whole.
const minStem = 3

// stem strips the endings of plurals and tenses, so that "queries", "queried"
// and "querying" meet "query". The result need not be a word.
func stem(word string) string {
	if !strings.HasSuffix(word, "ss") && !strings.HasSuffix(word, "us") {
		word = trimEnding(word, "s")
	}
	word = trimEnding(word, "ing", "ed", "e")
	if n := len(word); n > minStem {
		switch last := word[n-1]; {
		case last == 'y':
			return word[:n-1] + "i"
		case last == word[n-2] && 'a' <= last && last <= 'z': // as in "stopped"
			return word[:n-1]
		}
	}
	return word
}

func trimEnding(word string, endings ...string) string {
	for _, ending := range endings {
		if rest, ok := strings.CutSuffix(word, ending); ok && len(rest) >= minStem {
			return rest
		}
	}
	return word
}
