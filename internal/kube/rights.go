package kube

import (
	"context"
	"encoding/json"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// May asks the server whether this user may do something to an object that has no namespace.
func (c *Client) May(ctx context.Context, verb string, r Resource, name string) (bool, error) {
	review := authorizationv1.SelfSubjectAccessReview{}
	review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"))
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: verb, Group: r.Group, Resource: r.Name, Name: name}
	body, _ := json.Marshal(review) // it holds only strings
	request := withJSON(c.rest.Post().AbsPath("/apis", review.APIVersion, "selfsubjectaccessreviews")).Body(body)
	err := c.do(ctx, c.timeout, request, &review)
	return review.Status.Allowed, err
}
