package main

import (
	"fmt"
	"math/rand/v2"
)

// poolBytes is several times any batch, so that no payload occurs twice within one.
const poolBytes = 4 << 20

// payloads returns different orders of exactly size bytes, written as jsonb prints them. The seed is fixed.
func payloads(size, most int) []string {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(length int) []byte {
		const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = alphabet[random.IntN(len(alphabet))]
		}
		return letters
	}
	pool := make([]string, min(most, poolBytes/size+1))
	for i := range pool {
		const roomForLine = 150
		order := fmt.Appendf(nil, `{"ref": "%s", `, text(16))
		for separator := `"lines": [`; len(order)+roomForLine < size; separator = ", " {
			order = fmt.Appendf(order, `%s{"qty": %d, "sku": "%s", "name": "%s", "cents": %d}`,
				separator, 1+random.IntN(20), text(12), text(20+random.IntN(40)), random.IntN(100_000))
		}
		if order[len(order)-1] == '}' {
			order = append(order, "], "...)
		}
		order = append(order, `"remark": "`...)
		pool[i] = fmt.Sprintf(`%s%s"}`, order, text(size-len(order)-2))
	}
	return pool
}
