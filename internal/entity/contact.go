package entity

import (
	"errors"
	"maps"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
)

// Contact is how a tenant or a customer is reached.
type Contact struct {
	Country  *string `json:"country"`
	State    *string `json:"state"`
	City     *string `json:"city"`
	Address  *string `json:"address"`
	Address2 *string `json:"address2"`
	Zip      *string `json:"zip"`
	Phone    *string `json:"phone"`
	Email    *string `json:"email"`
}

func (c *Contact) fields() []field {
	return []field{
		{"country", c.Country, checkLabel}, {"state", c.State, checkLabel}, {"city", c.City, checkLabel},
		{"address", c.Address, checkAddress}, {"address2", c.Address2, checkAddress},
		{"zip", c.Zip, checkLabel}, {"phone", c.Phone, checkLabel}, {"email", c.Email, checkEmail},
	}
}

// checkAddress allows several lines.
func checkAddress(address string) error {
	if markup.MatchString(address) {
		return errors.New("holds markup")
	}
	return checkProse(address)
}

func checkEmail(email string) error {
	if email != "" && !auth.IsEmail(email) {
		return errors.New("is not an address like name@example.com")
	}
	return nil
}

// contactListing is for a table with a title and a Contact.
func contactListing(more map[string]string) db.Listing {
	sort := map[string]string{"createdTime": "created_time", "name": "title"}
	for _, column := range []string{"title", "country", "state", "city", "address", "address2", "zip", "phone", "email"} {
		sort[column] = column
	}
	maps.Copy(sort, more)
	return db.Listing{Sort: sort, Search: []string{"title"}}
}
