package format

import (
	"fmt"
	"regexp"
	"strings"
)

// numerals reads a table's numbers as a spreadsheet of any locale writes them.
// It holds the table to one decimal mark, so that 1,234 is never read both ways.
type numerals struct {
	// semicolons separate the cells, as they do where the comma is the decimal mark.
	semicolons bool
	mark       byte   // the decimal mark; 0 until a number shows it
	example    string // that number
}

var (
	localNumber = regexp.MustCompile(`^([+-]?\d[\d.,'’ \p{Zs}]*\d)((?:[eE][+-]?\d+)?[ \p{Zs}]*[A-Za-z/%]*)$`)
	// A grouped number has its whole part in threes; the second group is its decimal mark.
	groupedNumbers = []*regexp.Regexp{
		regexp.MustCompile(`^([+-]?[1-9]\d{0,2}(?:,\d{3})+)(?:(\.)(\d+))?$`),
		regexp.MustCompile(`^([+-]?[1-9]\d{0,2}(?:\.\d{3})+)(?:(,)(\d+))?$`),
		regexp.MustCompile(`^([+-]?[1-9]\d{0,2}(?:['’ \p{Zs}]\d{3})+)(?:([.,])(\d+))?$`),
	}
	notDigit = regexp.MustCompile(`[^\d+-]`)
)

// normalise returns a number with a decimal point and no grouping, and other text as it is.
func (n *numerals) normalise(text string) (string, error) {
	if n.isPlain(text) {
		return text, nil
	}
	match := localNumber.FindStringSubmatch(text)
	if match == nil {
		return text, nil
	}
	number, unit := match[1], match[2]
	if marks := notDigit.FindAllString(number, 2); len(marks) == 1 && strings.Contains(".,", marks[0]) {
		number, err := n.withOneMark(number, marks[0][0])
		return number + unit, err
	}
	for i, pattern := range groupedNumbers {
		if parts := pattern.FindStringSubmatch(number); parts != nil {
			plain := notDigit.ReplaceAllString(parts[1], "")
			if parts[2] != "" {
				return plain + "." + parts[3] + unit, n.settle(parts[2][0], number)
			}
			if i < 2 {
				return plain + unit, n.settle(".,"[i], number)
			}
			return plain + unit, nil
		}
	}
	return text, nil
}

// isPlain is the quick test that nearly every cell passes.
func (n *numerals) isPlain(text string) bool {
	points := 0
	for _, c := range []byte(text) {
		switch {
		case c == '.':
			points++
		case c == ',' || c == ' ' || c == '\'' || c >= 0x80:
			return false
		}
	}
	return points == 0 || points == 1 && n.mark == '.'
}

func (n *numerals) withOneMark(number string, mark byte) (string, error) {
	mayGroup := groupedNumbers[0].MatchString(number) || groupedNumbers[1].MatchString(number)
	switch {
	case mayGroup && n.mark != 0 && n.mark != mark:
		return strings.Replace(number, string(mark), "", 1), nil
	case mayGroup && n.mark == 0 && mark == ',' && !n.semicolons:
		return "", fmt.Errorf("%q is ambiguous: write it without a thousands separator, and with a decimal point", number)
	}
	return strings.Replace(number, ",", ".", 1), n.settle(mark, number)
}

func (n *numerals) settle(mark byte, number string) error {
	if n.mark == 0 {
		n.mark, n.example = mark, strings.Clone(number)
	}
	if n.mark != mark {
		return fmt.Errorf("%q and the earlier %q disagree on the decimal mark: write numbers without thousands separators", number, n.example)
	}
	return nil
}
