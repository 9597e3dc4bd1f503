package rest

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"

	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/provision"
)

// claimPath has the device's name for its {id}, which other routes make it call so.
const claimPath = "/api/customer/device/{id}/claim"

type unclaimInput struct {
	Name string `path:"id" doc:"The device's name."`
}

func (s *server) claimRoutes() {
	s.handlePlain(post(claimPath, customerUsers, "Claim the device that has this name"), s.claimDevice)
	s.api.OpenAPI().Paths[claimPath].Post.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{
		jsonType: {Schema: &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{"secretKey": {Type: huma.TypeString}}}},
	}}
	handle(s, del(claimPath, tenantUsers, "Give up the device that has this name"), func(ctx context.Context, in *unclaimInput) (none, error) {
		return none{}, s.Provisioning.Unclaim(ctx, callerOf(ctx), in.Name)
	})
}

// claimDevice answers a refusal as ThingsBoard does: with the bare verdict, as a JSON string.
func (s *server) claimDevice(c *gin.Context) {
	body, err := io.ReadAll(http.MaxBytesReader(c.Writer, c.Request.Body, maxPublicBodyBytes))
	if err != nil {
		fail(c, errors.Join(model.Invalidf("The body was cut short: send it again"), err))
		return
	}
	ctx := c.Request.Context()
	c.Header("Content-Type", jsonType)
	switch device, verdict, err := s.Provisioning.Claim(ctx, callerOf(ctx), c.Param("id"), body); {
	case err != nil:
		fail(c, err)
	case verdict == provision.Granted:
		c.PureJSON(http.StatusOK, gin.H{"device": device.JSON(), "response": verdict})
	default:
		c.JSON(http.StatusBadRequest, verdict)
	}
}
