package text

import (
	"errors"
	"math"
	"strings"
	"time"
)

// ParseDuration is [time.ParseDuration] for a duration that is never negative, and may be in days.
func ParseDuration(s string) (time.Duration, error) {
	s = strings.TrimSpace(s)
	parsed, err := time.ParseDuration(s)
	if number, inDays := strings.CutSuffix(s, "d"); inDays && strings.Trim(number, "0123456789.") == "" {
		if parsed, err = time.ParseDuration(number + "h"); parsed > math.MaxInt64/24 {
			return 0, errors.New("it is too long")
		}
		parsed *= 24
	}
	if err != nil || parsed < 0 {
		return 0, errors.New("write a duration with its unit, such as 90s, 5m, 1h30m or 2d")
	}
	return parsed, nil
}
