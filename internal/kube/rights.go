package kube

import (
	"context"
	"encoding/json"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// Right is a verb on an object, or without a name on all of its kind.
type Right struct{ Verb, Group, Resource, Namespace, Name string }

// RightTo is the right to do something to one object.
func RightTo(verb string, o Object) Right {
	return Right{Verb: verb, Group: o.Resource.Group, Resource: o.Resource.Name, Namespace: o.Namespace, Name: o.Name}
}

// String leaves out the name.
func (r Right) String() string {
	return describeRequest(r.Verb, Resource{Group: r.Group, Name: r.Resource}.String(), r.Namespace)
}

// May asks the server whether this user has a right.
func (c *Client) May(ctx context.Context, right Right) (bool, error) {
	review := authorizationv1.SelfSubjectAccessReview{}
	review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"))
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: right.Verb, Group: right.Group, Resource: right.Resource, Namespace: right.Namespace, Name: right.Name,
	}
	body, _ := json.Marshal(review) // it holds only strings
	request := withJSON(c.rest.Post().AbsPath("/apis", review.APIVersion, "selfsubjectaccessreviews")).Body(body)
	err := c.do(ctx, c.timeout, request, &review)
	return review.Status.Allowed, err
}

// Lacking words those of these rights that the server says this user lacks. It asks about single objects only if their whole kind is denied.
func (c *Client) Lacking(ctx context.Context, rights []Right) []string {
	denied := map[Right]bool{}
	isDenied := func(right Right) bool {
		if _, asked := denied[right]; !asked {
			allowed, err := c.May(ctx, right)
			denied[right] = err == nil && !allowed
		}
		return denied[right]
	}
	var lacking []string
	for _, right := range rights {
		onAll := right
		onAll.Name = ""
		if !slices.Contains(lacking, right.String()) && isDenied(onAll) && isDenied(right) {
			lacking = append(lacking, right.String())
		}
	}
	return lacking
}
