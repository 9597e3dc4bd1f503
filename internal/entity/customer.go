package entity

import (
	"encoding/json"
	"errors"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/model"
)

// Customer is ThingsBoard's customer.
type Customer struct {
	model.Meta
	Contact
	Title          string          `json:"title" required:"true"`
	AdditionalInfo json.RawMessage `json:"additionalInfo" gorm:"serializer:json"`
}

// IsPublic tells whether anyone who knows the customer's id may read what it is given.
func (c Customer) IsPublic() bool { return string(members(c.AdditionalInfo)["isPublic"]) == "true" }

// CustomerJSON is a customer as ThingsBoard writes it.
type CustomerJSON struct {
	MetaJSON
	Name string `json:"name" doc:"The title again."`
	Customer
}

// JSON gives ThingsBoard's form.
func (c Customer) JSON() CustomerJSON {
	return CustomerJSON{Customer: c, MetaJSON: metaToJSON(auth.TypeCustomer, c.Meta), Name: c.Title}
}

// Entity gives the stored form.
func (j CustomerJSON) Entity() Customer {
	c := j.Customer
	c.ID = j.ID.UUID()
	return c
}

func (s *Service) customerStore() *Store[Customer] {
	return &Store[Customer]{
		noun: "Customer", nameColumn: "title", toJSON: func(c *Customer) any { return c.JSON() }, listing: contactListing(nil),
		meta: func(c *Customer) *model.Meta { return &c.Meta },
		subject: func(c *Customer) auth.Subject {
			return auth.Subject{Type: auth.TypeCustomer, ID: c.ID, Name: c.Title, TenantID: c.TenantID, CustomerID: c.ID}
		},
		prepare: prepareCustomer, deleting: s.deletingCustomer,
	}
}

func prepareCustomer(_ *change, next, old *Customer) error {
	switch public := next.IsPublic(); {
	case old != nil && old.IsPublic() != public:
		return model.Invalidf("additionalInfo.isPublic cannot change")
	case public != (next.Title == auth.PublicCustomerTitle):
		return model.Invalidf("title %q and additionalInfo.isPublic are reserved for the public customer", auth.PublicCustomerTitle)
	}
	return checkFields(append(next.fields(), field{"title", &next.Title, CheckName})...)
}

func (s *Service) deletingCustomer(c *change, old *Customer) error {
	_, err := s.Users.removeFound(c, c.Where("tenant_id = ? AND customer_id = ?", old.TenantID, old.ID))
	return err
}

// publicCustomer gives that of the caller's tenant, and creates it if it is missing.
func (s *Service) publicCustomer(c *change) (Customer, error) {
	customer, err := s.Customers.named(c.DB, c.caller, auth.Read, auth.PublicCustomerTitle)
	if errors.Is(err, model.ErrNotFound) {
		customer = Customer{Title: auth.PublicCustomerTitle, AdditionalInfo: json.RawMessage(`{"isPublic":true}`)}
		err = s.Customers.save(c, &customer)
	}
	return customer, err
}
