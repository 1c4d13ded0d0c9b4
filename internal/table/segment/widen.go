package segment

type unsigned interface {
	uint8 | uint16 | uint32 | uint64
}

// A slot is what a vector holds for a number: a value or a dictionary code.
type slot interface{ int64 | uint32 }

// expand fills dst with the block's narrow rows from `from` on. Earlier calls for the block have written to
// the first `shown` slots.
func expand[W slot](dst []W, b *block, from, shown int) {
	switch {
	case b.bytes != nil:
		widenScaled(dst, b.bytes[from:], W(b.base), W(b.step))
	case b.shorts != nil:
		widenScaled(dst, b.shorts[from:], W(b.base), W(b.step))
	case b.words != nil:
		widenScaled(dst, b.words[from:], W(b.base), W(b.step))
	case shown < len(dst): // a constant stays in dst for the later batches
		for i := range dst {
			dst[i] = W(b.base)
		}
	}
}

func widenScaled[W slot, N unsigned](dst []W, src []N, base, step W) {
	if step == 1 {
		widen(dst, src, base)
		return
	}
	for i, n := range src[:len(dst)] {
		dst[i] = base + step*W(n)
	}
}

// widen is the inner loop of every scan. The compiler does not unroll loops, and doing so doubles its speed.
func widen[W slot, N unsigned](dst []W, src []N, base W) {
	src = src[:len(dst)]
	i := 0
	for ; i+8 <= len(dst); i += 8 {
		d, s := (*[8]W)(dst[i:i+8]), (*[8]N)(src[i:i+8])
		d[0], d[1], d[2], d[3] = base+W(s[0]), base+W(s[1]), base+W(s[2]), base+W(s[3])
		d[4], d[5], d[6], d[7] = base+W(s[4]), base+W(s[5]), base+W(s[6]), base+W(s[7])
	}
	for ; i < len(dst); i++ {
		dst[i] = base + W(src[i])
	}
}
