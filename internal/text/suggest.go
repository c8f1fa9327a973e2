package text

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns "; did you mean …?" for the choice that a word is nearest to, or nothing if none is near.
func Suggest[Word ~string](word Word, choices []Word) string {
	if slices.Contains(choices, word) {
		return ""
	}
	suggestion, nearest := "", min(3, len(word)/2+1)
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(strings.ToLower(fmt.Sprintf("%.100s", word)), string(choice))
		isShuffled := slices.Equal(slices.Sorted(slices.Values([]byte(word))), slices.Sorted(slices.Values([]byte(choice))))
		if isShuffled || len(word) > 2 && strings.HasPrefix(string(choice), string(word)) {
			distance = min(distance, 1)
		}
		if distance < nearest {
			suggestion, nearest = fmt.Sprintf("; did you mean %q?", choice), distance
		}
	}
	return suggestion
}
