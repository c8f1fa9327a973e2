// Package group gathers items that have a key in common.
package group

// By keeps the order in which each key first comes, and that of its items.
func By[T any, Key comparable](items []T, keyOf func(T) Key) (groups [][]T) {
	places := map[Key]int{}
	for _, item := range items {
		key := keyOf(item)
		place, met := places[key]
		if !met {
			place, places[key], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}
