package audit

// limits say how actors share something. The zero value gives nothing.
type limits struct {
	each    int // the most for one actor, in one topic
	all     int // the most for all together, but for what is assured
	assured int // what an actor gets whatever the others have taken
}

// shares counts what actors have taken. The zero value is ready for use.
type shares struct {
	taken map[shareholder]int
	// total is for all but rules, which can be many and tireless, and so have their own.
	total, totalOfRules int
	denied              int
}

type shareholder struct {
	actor string
	topic Topic
}

// take reports whether the actor of e may have one more, and counts either answer.
func (s *shares) take(e Event, l limits) bool {
	who := shareholder{e.Actor, e.Topic()}
	has := s.taken[who]
	total := &s.total
	if who.topic == topicRules {
		total = &s.totalOfRules
	}
	if has >= l.each || *total >= l.all && has >= l.assured {
		s.denied++
		return false
	}
	if s.taken == nil {
		s.taken = map[shareholder]int{}
	}
	s.taken[who] = has + 1
	*total++
	return true
}
