import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;

/** Asks for the version first, as most programs do, and then reads and replaces a Service. */
public class Strict {
    public static void main(String[] arguments) {
        try (KubernetesClient client = new KubernetesClientBuilder().build()) {
            System.out.println(client.getKubernetesVersion().getMajor());
            var service = client.services().inNamespace(arguments[0]).withName("s").get();
            System.out.println(service.getSpec().getAdditionalProperties());
            service.getSpec().setSessionAffinity("ClientIP");
            client.resource(service).update();
        }
    }
}
