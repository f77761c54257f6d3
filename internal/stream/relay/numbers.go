package relay

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Span is the file numbers from First to Last, both included.
type Span struct{ First, Last int64 }

// Numbers is a set of file numbers, as ascending spans that do not touch.
type Numbers []Span

// ParseNumbers reads words such as 7 and 9-12, apart by spaces or commas.
func ParseNumbers(text string) (Numbers, error) {
	var spans []Span
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		left, right, isSpan := strings.Cut(word, "-")
		if !isSpan {
			right = left
		}
		first, firstErr := strconv.ParseUint(left, 10, 63)
		last, lastErr := strconv.ParseUint(right, 10, 63)
		if cmp.Or(firstErr, lastErr) != nil || first > last || last > maxNumber {
			return nil, fmt.Errorf("%.40q is not a file number such as 7, or a range such as 9-12", word)
		}
		spans = append(spans, Span{int64(first), int64(last)})
	}
	return union(spans), nil
}

func union(spans []Span) (numbers Numbers) {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	for _, span := range spans {
		if last := len(numbers) - 1; last >= 0 && span.First <= numbers[last].Last+1 {
			numbers[last].Last = max(numbers[last].Last, span.Last)
		} else {
			numbers = append(numbers, span)
		}
	}
	return numbers
}

func numbersOf(files []file) Numbers {
	spans := make([]Span, len(files))
	for i, f := range files {
		spans[i] = Span{f.number, f.number}
	}
	return union(spans)
}

// between returns the numbers from first up to, but without, end.
func between(first, end int64) Numbers {
	if first >= end {
		return nil
	}
	return Numbers{{first, end - 1}}
}

// from returns the spans that reach number or lie beyond it.
func (n Numbers) from(number int64) Numbers {
	i, _ := slices.BinarySearchFunc(n, number, func(span Span, number int64) int { return cmp.Compare(span.Last, number) })
	return n[i:]
}

func (n Numbers) has(number int64) bool {
	rest := n.from(number)
	return len(rest) > 0 && rest[0].First <= number
}

// end is the number after the highest.
func (n Numbers) end() int64 {
	if len(n) == 0 {
		return 0
	}
	return n[len(n)-1].Last + 1
}

func (n Numbers) without(other Numbers) (left Numbers) {
	for _, span := range n {
		for _, cut := range other.from(span.First) {
			if cut.First > span.Last {
				break
			}
			left = append(left, between(span.First, cut.First)...)
			span.First = cut.Last + 1
		}
		left = append(left, between(span.First, span.Last+1)...)
	}
	return left
}

// String is what ParseNumbers reads.
func (n Numbers) String() string {
	words := make([]string, len(n))
	for i, span := range n {
		words[i] = strconv.FormatInt(span.First, 10)
		if span.Last > span.First {
			words[i] += "-" + strconv.FormatInt(span.Last, 10)
		}
	}
	return strings.Join(words, " ")
}
