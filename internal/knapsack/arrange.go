package knapsack

import "math"

// arrange puts the items in the order of a k-d tree's leaves.
func (p *Pool) arrange() {
	if p.dimensions > 0 {
		p.split(0, p.leaves*leafSize, 0)
	}
}

// split halves the positions from start on by one coordinate, and each half by the next.
func (p *Pool) split(start, size, coordinate int) {
	end, middle := min(start+size, len(p.order)), start+size/2
	if size <= leafSize || start >= end {
		return
	}
	if middle < end {
		coordinate = p.varying(start, end, coordinate)
		p.partition(start, end, middle, coordinate)
	}
	// Demand per gain and demand take turns.
	next := (coordinate + p.dimensions) % (2 * p.dimensions)
	if coordinate >= p.dimensions {
		next = (next + 1) % p.dimensions
	}
	p.split(start, size/2, next)
	p.split(middle, size/2, next)
}

// varying returns the first coordinate, from the given one on, in which the points differ.
func (p *Pool) varying(start, end, coordinate int) int {
	for range 2 * p.dimensions {
		first := p.point(start)[coordinate]
		for position := start + 1; position < end; position++ {
			if math.Abs(p.point(position)[coordinate]-first) > first*Slack {
				return coordinate
			}
		}
		coordinate = (coordinate + 1) % (2 * p.dimensions)
	}
	return coordinate
}

// partition is Hoare's selection: it leaves no point before middle that is greater than one after it.
func (p *Pool) partition(start, end, middle, coordinate int) {
	key := func(position int) float64 { return p.points[position*2*p.dimensions+coordinate] }
	for low, high := start, end-1; low < high; {
		pivot, i, j := key(middle), low, high
		for i <= j {
			for key(i) < pivot {
				i++
			}
			for key(j) > pivot {
				j--
			}
			if i <= j {
				p.swap(i, j)
				i, j = i+1, j-1
			}
		}
		if j < middle {
			low = i
		}
		if middle < i {
			high = j
		}
	}
}

func (p *Pool) swap(i, j int) {
	p.order[i], p.order[j] = p.order[j], p.order[i]
	a, b := p.point(i), p.point(j)
	for c := range a {
		a[c], b[c] = b[c], a[c]
	}
}
