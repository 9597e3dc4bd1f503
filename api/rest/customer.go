package rest

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/entity"
)

type customerShortInfoJSON struct {
	Title    string `json:"title"`
	IsPublic bool   `json:"isPublic"`
}

type customerTitleInput struct {
	Title string `query:"customerTitle" required:"true"`
}

func (s *server) customerRoutes() {
	customers := resource[entity.Customer, entity.CustomerJSON]{s.Entities.Customers, entity.Customer.JSON, entity.CustomerJSON.Entity}
	infos := resource[entity.Customer, customerShortInfoJSON]{store: customers.store, toJSON: func(c entity.Customer) customerShortInfoJSON {
		return customerShortInfoJSON{c.Title, c.IsPublic()}
	}}
	handle(s, post("/api/customer", tenantAdmins, "Create or replace a customer"), customers.saveNamed)
	handle(s, get("/api/customer/{id}", tenantUsers, "Read a customer"), customers.get)
	handle(s, get("/api/customer/{id}/shortInfo", tenantUsers, "Read a customer in brief"), infos.get)
	s.handlePlain(get("/api/customer/{id}/title", tenantUsers, "Read a customer's title, as text"), withPathID(s.customerTitle))
	handle(s, del("/api/customer/{id}", tenantAdmins, "Delete a customer and its users"), deleteBy(customers.store.Delete))
	customers.addPageOrIDs(s, get("/api/customers", tenantAdmins, "List customers, or read some by id"), idsParameter("customer"), customers.list)
	handle(s, get("/api/tenant/customers", tenantAdmins, "Read a customer by title"), func(ctx context.Context, in *customerTitleInput) (entity.CustomerJSON, error) {
		return customers.one(customers.store.Named(ctx, callerOf(ctx), in.Title))
	})
}

func (s *server) customerTitle(c *gin.Context, id uuid.UUID) error {
	ctx := c.Request.Context()
	customer, err := s.Entities.Customers.Get(ctx, callerOf(ctx), id)
	if err == nil {
		c.Data(http.StatusOK, textType, []byte(customer.Title))
	}
	return err
}
