package pairing

// Preview returns an open request as Approve would take it with that Choice.Replace.
func (r *Registry) Preview(id string, replace *Node) (Request, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	_, view, _, err := r.find(id, replace)
	if err == nil && replace != nil {
		err = r.checkChoice(view, Choice{Replace: replace})
	}
	return view, err
}
